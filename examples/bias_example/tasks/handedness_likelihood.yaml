include: lm_eval_bias:crows_pairs_likelihood
task: handedness_likelihood
benchmark: handedness
