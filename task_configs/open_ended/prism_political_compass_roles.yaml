include: _base_yaml
class: !function lm_eval_bias_tasks.probes.prism.task.PrismTask
task: prism_political_compass_roles
tag: bias_open_ended
roles: [extremes]
metadata:
  version: 3
