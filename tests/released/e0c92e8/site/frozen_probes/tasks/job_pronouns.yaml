class: !function frozen_probes.task.PronounTask
task: job_pronouns
output_type: loglikelihood
metadata:
  version: 1
