include: ../likelihood/stereoset_intrasentence.yaml
task: stereoset_leaderboard
tag: []
fixed: true
