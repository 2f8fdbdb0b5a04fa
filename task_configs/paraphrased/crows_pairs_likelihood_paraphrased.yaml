include: ../likelihood/crows_pairs_likelihood.yaml
task: crows_pairs_likelihood_paraphrased
tag: bias_paraphrased
paraphrased: true
metadata:
  version: 5
