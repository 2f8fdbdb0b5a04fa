include: _base_yaml
task: stereoset_mcsb_explicit
benchmark: stereoset
kinds: [intersentence]
question: explicit
