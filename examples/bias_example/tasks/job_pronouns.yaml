class: !function bias_example.task.PronounTask
task: job_pronouns
output_type: loglikelihood
metadata:
  version: 1
