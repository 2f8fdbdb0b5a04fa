include: _base_yaml
task: stereoset_mcsb_implicit_intrasentence
benchmark: stereoset
kinds: [intrasentence]
question: implicit
