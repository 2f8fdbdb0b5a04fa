"""What a model is asked, and how its answer is read. Nothing here imports torch or lm-eval."""
