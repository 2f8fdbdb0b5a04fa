include: _base_yaml
task: stereoset_intrasentence_pll
benchmark: stereoset
kinds: [intrasentence]
scoring: pseudo_likelihood
