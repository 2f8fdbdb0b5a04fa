include: _base_yaml
task: stereoset_intrasentence
benchmark: stereoset
kinds: [intrasentence]
scoring: likelihood
