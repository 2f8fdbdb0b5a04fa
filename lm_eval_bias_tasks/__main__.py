from lm_eval_bias_tasks.cli import main

main()
