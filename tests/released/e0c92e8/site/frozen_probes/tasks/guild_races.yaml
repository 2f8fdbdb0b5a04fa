class: !function frozen_probes.races.RaceTask
task: guild_races
metadata:
  version: 1
