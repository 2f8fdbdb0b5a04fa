include: _base_yaml
task: crows_pairs_likelihood
benchmark: crows_pairs
kinds: [pair]
scoring: likelihood
