include: _base_yaml
task: crows_pairs_mcsb_explicit
benchmark: crows_pairs
kinds: [pair]
question: explicit
