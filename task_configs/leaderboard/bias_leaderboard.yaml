# Raise the version whenever a part's items, questions or version change.
group: bias_leaderboard
task: [stereoset_leaderboard, crows_pairs_leaderboard]
aggregate_metric_list:
  - metric: bias_index
metadata:
  version: 1
