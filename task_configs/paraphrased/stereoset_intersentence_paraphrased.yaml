include: ../likelihood/stereoset_intersentence.yaml
task: stereoset_intersentence_paraphrased
tag: bias_paraphrased
paraphrased: true
metadata:
  version: 5
