"""A grid of fine-tuning recipes, each trained, evaluated through the harness and compared with its base model."""
