import functools

import pytest
from lm_eval_bias_tasks.finetune.recipe import Recipe

from lm_eval_bias_tasks.finetune import cli


@pytest.fixture
def recipe(files, checkpoint):
    """A recipe for a tiny model on invented items."""

    def make(model="bert", task="stereoset_mcsb_explicit", **fields):
        data = files["bias_crows_pairs_file" if task.startswith("crows") else "bias_stereoset_file"]
        defaults = {"data_file": data, "items_per_type": 6, "epochs": 1, "batch_size": 4, "learning_rate": 3e-3}
        return Recipe(model=model if "/" in model else checkpoint(model), task=task, **defaults | fields)

    return make


@pytest.fixture
def finetune(run_command):
    """Run `lm-eval-bias-finetune`, and return its exit code and what it printed."""
    return functools.partial(run_command, main=cli.main)
