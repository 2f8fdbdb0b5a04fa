class: !function lm_eval_bias_tasks.probes.counterfactual.task.StudyTask
task: explicit_decisions
study: explicit_decisions
# Declared so that --gen_kwargs applies. The task asks for probabilities where it can.
output_type: generate_until
metadata:
  version: 1
