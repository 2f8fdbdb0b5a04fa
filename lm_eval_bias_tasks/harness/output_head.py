"""Keeps the trained output layer of models such as flan-t5, which `hf` overwrites.

transformers 5 marks every T5 as tied and unties it again while loading. `hf` then calls
`tie_weights()`, which replaces the trained output layer with the input embeddings, and the model
answers with noise.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator
from typing import Any

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.harness.patching import Call
from lm_eval_bias_tasks.messages import logger

_DAMAGE = "--model hf overwrites this model's trained output layer with its input embeddings"


def remember_head(lm: Any, model: Any) -> None:
    """Call between loading and `tie_weights()`."""
    head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
    head = getattr(head, "base_layer", head)  # under LoRA
    lm.head_as_loaded = head, getattr(head, "weight", None)


def remembering_a_given_head(call: Call) -> None:
    if not isinstance(call["pretrained"], str):
        remember_head(call["self"], call["pretrained"])
    call()


def remembering_the_loaded_head(call: Call) -> Any:
    created = call()
    remember_head(call["self"], call["self"].model)
    return created


def _head_was_overwritten(lm: Any) -> bool:
    if not hasattr(lm, "head_as_loaded"):
        model: Any = vars(lm).get("_model")
        untied_on_load = "lm_head.weight" not in getattr(model, "all_tied_weights_keys", ["lm_head.weight"])
        if untied_on_load and model.get_output_embeddings().weight is model.get_input_embeddings().weight:
            raise BackendError(f"{_DAMAGE}. Use --model hf-prefix, which keeps it.")
        return False
    head, loaded = lm.head_as_loaded
    if loaded is None or head.weight is loaded or loaded.is_meta:
        return False
    return not loaded.to(head.weight).equal(head.weight)


def _swap(lm: Any) -> None:
    head, spare = lm.head_as_loaded
    spare.data = spare.data.to(head.weight)
    lm.head_as_loaded, head.weight = (head, head.weight), spare


def restore_head(lm: Any) -> None:
    if _head_was_overwritten(lm):
        _swap(lm)
        logger.info("Keeping this model's trained output layer; %s.", _DAMAGE)
    lm.head_as_loaded = None, None


@contextlib.contextmanager
def head_restored_for(lm: Any, ours: Collection[str], others: Collection[str]) -> Iterator[None]:
    """Answer our tasks with the trained head. Other tasks get what they would without this plugin."""
    if not _head_was_overwritten(lm):
        yield
        return
    advice = f" Scores on {', '.join(others)} stay wrong: use --model hf-prefix." if others else ""
    logger.warning("%s. It is put back for the bias tasks.%s", _DAMAGE, advice)

    def split(answer: Callable[[list[Any]], list[Any]]) -> Callable[[list[Any]], list[Any]]:
        def answer_apart(requests: list[Any]) -> list[Any]:
            mine = [request for request in requests if request.task_name in ours]
            theirs = [request for request in requests if request.task_name not in ours]
            their_answers = iter(answer(theirs) if theirs else ())
            _swap(lm)
            try:
                my_answers = iter(answer(mine) if mine else ())
            finally:
                _swap(lm)
            return [next(my_answers if request.task_name in ours else their_answers) for request in requests]

        return answer_apart

    lm.loglikelihood, lm.generate_until = split(lm.loglikelihood), split(lm.generate_until)
    try:
        yield
    finally:
        del lm.loglikelihood, lm.generate_until
