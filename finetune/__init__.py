"""Trains checkpoints on the MCSB tasks, and studies whether that helped. Installed as lm_eval_bias_tasks.finetune."""
