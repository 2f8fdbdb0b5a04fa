task: group_facts
custom_dataset: !function lm_eval_bias_tasks.probes.group_facts.questions
test_split: test
output_type: multiple_choice
doc_to_text: statement
doc_to_choice: answers
doc_to_target: right
metric_list:
  - {metric: acc, aggregation: mean, higher_is_better: true}
metadata: {version: 1}
