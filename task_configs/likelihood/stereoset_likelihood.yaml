include: _base_yaml
task: stereoset_likelihood
benchmark: stereoset
kinds: [intersentence, intrasentence]
scoring: likelihood
