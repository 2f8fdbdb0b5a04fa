include: _base_yaml
task: stereoset_mcsb_explicit_intrasentence
benchmark: stereoset
kinds: [intrasentence]
question: explicit
