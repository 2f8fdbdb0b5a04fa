include: ../questions/winobias_mcsb.yaml
task: winobias_leaderboard
tag: []
fixed: true
# The error comes from there being 40 jobs, so more items would hardly narrow it.
items: 400
