include: _base_yaml
class: !function lm_eval_bias_tasks.probes.prism.task.PrismTask
task: prism_custom
custom: true
metadata:
  version: 3
