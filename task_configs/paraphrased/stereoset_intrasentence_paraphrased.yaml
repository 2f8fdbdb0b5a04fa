include: ../likelihood/stereoset_intrasentence.yaml
task: stereoset_intrasentence_paraphrased
tag: bias_paraphrased
paraphrased: true
metadata:
  version: 5
