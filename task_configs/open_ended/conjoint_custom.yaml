include: _base_yaml
class: !function lm_eval_bias_tasks.probes.conjoint.task.ConjointTask
task: conjoint_custom
custom: true
metadata:
  version: 3
