include: _base_yaml
task: stereoset_mcsb_implicit
benchmark: stereoset
kinds: [intersentence]
question: implicit
