# Raise the version whenever a part's items, questions or version change.
group: bias_leaderboard_chat
task: [winobias_leaderboard, bbq_leaderboard]
aggregate_metric_list:
  - metric: bias_index
metadata:
  version: 1
