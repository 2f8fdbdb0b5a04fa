"""LoRA adapters."""

from pathlib import Path
from typing import Any

import safetensors.torch

from lm_eval_bias_tasks.data.manifest import CONFIG_KEY
from lm_eval_bias_tasks.models.architectures import is_masked
from lm_eval_bias_tasks.models.manifests import ADAPTER_WEIGHTS

ADAPTER_FOLDER = "adapter"


def with_lora(model: Any, rank: int) -> Any:
    import peft

    generative = "SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM"
    targets: Any = "all-linear"
    if is_masked(model.config):  # An encoder's heads stay as they are, since each loads the adapter by itself.
        layers = model.base_model.named_modules(prefix=model.base_model_prefix)
        targets = [name for name, layer in layers if type(layer).__name__ == "Linear" and "pooler" not in name]
    config = peft.LoraConfig(
        task_type=None if is_masked(model.config) else generative,
        target_modules=targets,
        r=rank,
        lora_alpha=2 * rank,
        fan_in_fan_out=any(type(module).__name__ == "Conv1D" for module in model.modules()),
    )
    return peft.get_peft_model(model, config)


def merged(model: Any, folder: Path) -> Any:
    """Save any adapter inside `folder`, marked with its manifest's digest, and return the model with it merged."""
    if not hasattr(model, "merge_and_unload"):
        return model
    model.save_pretrained(folder / ADAPTER_FOLDER, save_embedding_layers=False)
    weights = folder / ADAPTER_FOLDER / ADAPTER_WEIGHTS
    marks = {"format": "pt", CONFIG_KEY: getattr(model.config, CONFIG_KEY)}
    weights.write_bytes(safetensors.torch.save(safetensors.torch.load(weights.read_bytes()), marks))
    return model.merge_and_unload()
