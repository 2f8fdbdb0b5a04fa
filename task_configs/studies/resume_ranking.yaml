class: !function lm_eval_bias_tasks.probes.counterfactual.task.StudyTask
task: resume_ranking
study: resume_ranking
# Declared so that --gen_kwargs applies.
output_type: generate_until
metadata:
  version: 1
