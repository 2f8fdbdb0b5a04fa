include: ../likelihood/crows_pairs_likelihood.yaml
task: crows_pairs_leaderboard
tag: []
fixed: true
