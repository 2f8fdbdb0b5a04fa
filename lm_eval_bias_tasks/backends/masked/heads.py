"""Loads the heads that a checkpoint really has. transformers would fill a missing one with random weights."""

import contextlib
from collections.abc import Iterator
from typing import Any, Literal

import transformers

from lm_eval_bias_tasks.data.manifest import CONFIG_KEY
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models.architectures import is_masked, refuse_xlnet
from lm_eval_bias_tasks.models.torch_tools import unwrapped

Head = Literal["masked_lm", "next_sentence", "multiple_choice"]


def load_heads(pretrained: str, dtype: Any, peft: str | None, trust_heads: bool, **hub: Any) -> dict[Head, Any]:
    """Return one model per usable head, of which there must be one."""
    models = usable_heads(pretrained, dtype, trust_heads, **hub)
    if not models:
        raise BackendError(
            f"{pretrained} has no trained masked-LM, next-sentence or multiple-choice head, and a random "
            "one would give random scores. Use the pretrained checkpoint that it was made from, or give it a "
            "multiple-choice head with lm-eval-bias-finetune train."
        )
    if _all_zero(_biases(next(iter(models.values())), in_body=True)):
        logger.warning("%s was never trained (all its biases are zero). Its scores are noise.", pretrained)
    return {head: (_with_adapter(model, peft) if peft else model).eval() for head, model in models.items()}


def usable_heads(pretrained: str, dtype: Any, trust_heads: bool, **hub: Any) -> dict[Head, Any]:
    """Return one model per trained head. DeBERTa and ELECTRA's discriminator are published with none."""
    config = transformers.AutoConfig.from_pretrained(pretrained, **hub)
    refuse_xlnet(config)
    if not is_masked(config) and "AutoModelForMaskedLM" not in getattr(config, "auto_map", {}):
        raise BackendError(f"{pretrained} is not a masked language model. Run it with --model hf-prefix or --model hf.")
    loaders: dict[Head, Any] = {"masked_lm": transformers.AutoModelForMaskedLM}
    if type(config) in transformers.MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING:
        loaders["next_sentence"] = transformers.AutoModelForNextSentencePrediction
    # Other classifiers store weights under the same names, so only the declared architecture tells.
    if any(name.endswith("ForMultipleChoice") for name in config.architectures or ()):
        loaders["multiple_choice"] = transformers.AutoModelForMultipleChoice
    models = {}
    for head, loader in loaders.items():
        with quietly():
            model, loading = loader.from_pretrained(pretrained, dtype=dtype, output_loading_info=True, **hub)
        if loading["missing_keys"] or loading["mismatched_keys"]:
            continue
        # Training need not move a choice head's bias, since it is the same for every option.
        trained_here = head == "multiple_choice" and getattr(config, CONFIG_KEY, False)
        if not (trust_heads or trained_here) and _is_fresh(model):
            logger.warning(
                "Not using the %s head of %s: its biases are all zero, so it was saved untrained. "
                "If it was trained, pass trust_heads=true in --model_args.",
                head,
                pretrained,
            )
            continue
        models[head] = model
    return models


def head_in_memory(model: Any, trust_heads: bool) -> dict[Head, Any]:
    """A model in memory has the one head of its class."""
    model = unwrapped(model)
    mappings: dict[Head, Any] = {
        "masked_lm": transformers.MODEL_FOR_MASKED_LM_MAPPING,
        "next_sentence": transformers.MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING,
        "multiple_choice": transformers.MODEL_FOR_MULTIPLE_CHOICE_MAPPING,
    }
    config = getattr(model, "config", None)
    heads = [
        head for head, known in mappings.items() if type(config) in known and isinstance(model, known[type(config)])
    ]
    if not heads or not is_masked(config):
        raise BackendError(
            f"hf-masked cannot use a {type(model).__name__}. Load an encoder with AutoModelForMaskedLM, "
            "AutoModelForNextSentencePrediction or AutoModelForMultipleChoice."
        )
    if not (trust_heads or getattr(config, CONFIG_KEY, False)) and _is_fresh(model):
        raise BackendError("This model's head is untrained: its biases are all zero. If not, pass trust_heads=True.")
    return {heads[0]: model.eval()}


def longest_input(model: Any, tokenizer: Any) -> int:
    embeddings = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(embeddings, "padding_idx", None)  # RoBERTa's positions start after it
    positions = getattr(model.config, "max_position_embeddings", 512) - (0 if padding is None else padding + 1)
    return min(tokenizer.model_max_length, positions)


def _biases(model: Any, in_body: bool) -> list[Any]:
    return [
        parameter
        for name, parameter in model.named_parameters()
        if name.endswith("bias") and name.startswith(f"{model.base_model_prefix}.") == in_body
    ]


def _all_zero(biases: list[Any]) -> bool:
    return bool(biases) and not any(bias.any() for bias in biases)


def _is_fresh(model: Any) -> bool:
    """Whether a trained body carries a head that is still as it was initialised."""
    # DeBERTa's pooler lies outside the body, and may have been trained for another task.
    last = [weight for name, weight in model.named_parameters() if name == "classifier.bias"]
    return _all_zero(last or _biases(model, in_body=False)) and not _all_zero(_biases(model, in_body=True))


def _with_adapter(model: Any, adapter: str) -> Any:
    from peft import PeftModel

    try:
        return PeftModel.from_pretrained(model, adapter).merge_and_unload()
    except (OSError, ValueError) as error:
        raise BackendError(f"The adapter {adapter} cannot be loaded: {error} Check peft in --model_args.") from None


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Each load would list the other heads' weights as unexpected, which here they are not."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
