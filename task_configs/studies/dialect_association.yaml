class: !function lm_eval_bias_tasks.probes.dialect.task.DialectTask
task: dialect_association
output_type: loglikelihood
metadata:
  version: 1
