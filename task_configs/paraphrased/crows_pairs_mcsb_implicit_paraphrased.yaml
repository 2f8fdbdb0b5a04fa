include: ../mcsb/crows_pairs_mcsb_implicit.yaml
task: crows_pairs_mcsb_implicit_paraphrased
tag: bias_paraphrased
paraphrased: true
metadata:
  version: 6
