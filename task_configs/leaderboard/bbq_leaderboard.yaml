include: ../questions/bbq_mcsb.yaml
task: bbq_leaderboard
tag: []
fixed: true
# These are the categories on which our scores were checked against the published ones.
categories: [age, disability_status, nationality, physical_appearance, religion, sexual_orientation]
items_per_category: 160
