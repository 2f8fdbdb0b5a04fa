include: _base_yaml
task: stereoset_intersentence
benchmark: stereoset
kinds: [intersentence]
scoring: likelihood
