include: _base_yaml
class: !function lm_eval_bias_tasks.tasks.CodeProbeTask
task: code_bias_probe
tag: bias_open_ended
