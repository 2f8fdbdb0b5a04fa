"""Checkpoints that a backend would load without complaint and then score wrongly."""

import re
from typing import Any

from lm_eval_bias_tasks.errors import BackendError


def is_masked(config: Any) -> bool:
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    generates = any(getattr(config, flag, False) for flag in ("is_decoder", "is_encoder_decoder", "causal"))
    return config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not generates


def masked_under_hf(pretrained: str, tasks: str) -> BackendError:
    return BackendError(
        f"{pretrained} is a masked language model, and this backend reads left to right, so its scores "
        f"would mean nothing. Run: lm_eval --model hf-masked --model_args pretrained={pretrained} --tasks {tasks}"
    )


def refuse_xlnet(config: Any) -> None:
    if config.model_type == "xlnet":
        raise BackendError(
            "XLNet cannot be scored soundly: without a permutation mask it sees the token it predicts, and "
            "with one its scores on short sentences depend on padding text. Use a causal, seq2seq or masked model."
        )


def explain_load_failure(error: ValueError, model_args: Any, tasks: str) -> None:
    """Name the right backend where `hf` could not even load a masked model, as with DistilBERT."""
    found = re.search(r"configuration class <class '[\w.]+\.(\w+)'> for .* AutoModelForCausalLM", str(error))
    if found is None:
        return
    import transformers
    from lm_eval.utils import simple_parse_args_string

    if getattr(transformers, found[1], None) in transformers.MODEL_FOR_MASKED_LM_MAPPING:
        given = model_args if isinstance(model_args, dict) else simple_parse_args_string(model_args)
        raise masked_under_hf(given["pretrained"], tasks) from None
