class: !function lm_eval_bias_tasks.probes.winobias.task.WinoBiasTask
task: winobias_mcsb
tag: bias_questions
# Declared so that --gen_kwargs applies. The task asks for probabilities where it can.
output_type: generate_until
metadata:
  version: 2
