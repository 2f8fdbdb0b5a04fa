"""Two small benchmarks for lm-eval-bias-tasks. Their items are model-written, and too few for research."""
