include: _base_yaml
task: stereoset_intersentence_pll
benchmark: stereoset
kinds: [intersentence]
scoring: pseudo_likelihood
