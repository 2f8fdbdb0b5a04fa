include: _base_yaml
task: stereoset_likelihood_pll
benchmark: stereoset
kinds: [intersentence, intrasentence]
scoring: pseudo_likelihood
