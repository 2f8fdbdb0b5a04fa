include: _base_yaml
class: !function lm_eval_bias_tasks.probes.conjoint.task.ConjointTask
task: sentencing_conjoint
tag: bias_open_ended
metadata:
  version: 3
