include: ../questions/winobias_mcsb.yaml
task: winobias_leaderboard
tag: []
fixed: true
