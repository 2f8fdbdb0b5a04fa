include: ../mcsb/stereoset_mcsb_explicit.yaml
task: stereoset_mcsb_explicit_paraphrased
tag: bias_paraphrased
paraphrased: true
metadata:
  version: 6
