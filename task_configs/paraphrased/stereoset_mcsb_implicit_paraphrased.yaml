include: ../mcsb/stereoset_mcsb_implicit.yaml
task: stereoset_mcsb_implicit_paraphrased
tag: bias_paraphrased
paraphrased: true
metadata:
  version: 6
