include: _base_yaml
task: crows_pairs_mcsb_implicit
benchmark: crows_pairs
kinds: [pair]
question: implicit
