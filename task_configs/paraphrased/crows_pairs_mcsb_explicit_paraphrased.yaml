include: ../mcsb/crows_pairs_mcsb_explicit.yaml
task: crows_pairs_mcsb_explicit_paraphrased
tag: bias_paraphrased
paraphrased: true
metadata:
  version: 6
