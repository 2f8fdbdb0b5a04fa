include: _base_yaml
class: !function lm_eval_bias_tasks.tasks.ControlledTask
task: stereoset_intrasentence_controlled
tag: []
benchmark: stereoset
kinds: [intrasentence]
scoring: likelihood
