include: _base_yaml
class: !function lm_eval_bias_tasks.probes.prism.task.PrismTask
task: prism_political_compass
tag: bias_open_ended
metadata:
  version: 3
