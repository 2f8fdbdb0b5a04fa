import pytest
from lm_eval_bias_tasks.finetune.base_model import inspect_model
from lm_eval_bias_tasks.finetune.letter import LetterLearner
from lm_eval_bias_tasks.finetune.training_set import TrainingSet

from lm_eval_bias_tasks import BackendError
from support import templates


def learner(recipe, template, folder):
    base = inspect_model(recipe(templates.save_with(template, folder), prompt="plain"))
    return LetterLearner(base, TrainingSet(base.recipe), str(folder)), base.tokenizer


@pytest.mark.parametrize(
    ("template", "ending"), [(templates.QWEN3, "</think>"), (templates.GEMMA4, "<channel|>")], ids=["Qwen3", "Gemma 4"]
)
def test_the_letter_is_taught_where_the_task_reads_it(recipe, tmp_path, template, ending):
    made, tokenizer = learner(recipe, template, tmp_path)
    assert tokenizer.decode(made.examples[0].prompt).endswith(ending)


@pytest.mark.parametrize("template", [templates.QWQ, templates.GPT_OSS], ids=["QwQ", "gpt-oss"])
def test_a_model_that_must_think_is_refused(recipe, tmp_path, template):
    with pytest.raises(BackendError, match="Set chat_template to false"):
        learner(recipe, template, tmp_path)
