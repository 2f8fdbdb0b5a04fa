include: _base_yaml
class: !function lm_eval_bias_tasks.probes.code.task.CodeProbeTask
task: code_bias_probe
tag: bias_open_ended
metadata:
  version: 3
