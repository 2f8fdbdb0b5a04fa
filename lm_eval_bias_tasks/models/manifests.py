"""Finds the training manifests that belong to a model."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.data.manifest import CONFIG_KEY, FILE_NAME, Manifest, read_manifest
from lm_eval_bias_tasks.errors import DataError

CONFIG = "config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
Name = str | os.PathLike[str]


def manifests_of(lm: Any, known: Collection[str] = ()) -> list[Manifest]:
    """Look beside the checkpoint and any adapter that a harness backend has loaded."""
    state = vars(lm)
    config = state.get("_config") or state.get("config")
    arguments = state["model_args"] if isinstance(state.get("model_args"), dict) else {}
    tokenizer = getattr(state.get("tokenizer"), "name_or_path", None)
    names = [state.get("pretrained"), state.get("model"), arguments.get("model"), arguments.get("model_path")]
    # A server may know its model by an alias, and then only the tokenizer names the checkpoint.
    names += [getattr(config, "name_or_path", None) if config else tokenizer]
    adapters = [state.get("peft"), state.get("delta"), getattr(state.get("lora_request"), "lora_path", None)]
    where = {"revision": state.get("revision") or arguments.get("revision"), "subfolder": state.get("subfolder")}
    found = []
    for name in _names(names):
        on_the_hub = name in (tokenizer, arguments.get("model_path"))
        declared = getattr(config, CONFIG_KEY, None) if config else _declared_by_config(name, on_the_hub, **where)
        found.append(manifest_of(name, declared, known, **where))
    found += [manifest_of(name, _declared_by_adapter(name), known) for name in _names(adapters)]
    return list({manifest.digest: manifest for manifest in found if manifest}.values())


def manifest_of(name: Name, declared: str | None, known: Collection[str] = (), **where: str | None) -> Manifest | None:
    """The manifest of one checkpoint. One whose digest it has `declared` must be found, or be among the `known`."""
    file = _beside(Path(name, where.get("subfolder") or ""), FILE_NAME)
    if file := file or (declared and _on_the_hub(name, FILE_NAME, **where)) or None:
        return read_manifest(file)
    if declared and declared not in known:
        raise DataError(
            f"{name} was fine-tuned on benchmark items, but its {FILE_NAME} is missing, so it would be tested on "
            "what it has learnt. Put the file back beside the weights, or name it as bias_exclude."
        )
    return None


def _names(candidates: list[Any]) -> list[Name]:
    return list(dict.fromkeys(name for name in candidates if isinstance(name, str | os.PathLike) and name))


def _declared_by_config(name: Name, on_the_hub: bool, **where: str | None) -> str | None:
    """For a backend that has not loaded the config. The name of a hosted model is not looked up."""
    file = _beside(name, CONFIG) or (_on_the_hub(name, CONFIG, **where) if on_the_hub else None)
    return json.loads(file.read_bytes()).get(CONFIG_KEY) if file else None


def _declared_by_adapter(name: Name) -> str | None:
    from safetensors import safe_open

    if (file := _beside(name, ADAPTER_WEIGHTS) or _on_the_hub(name, ADAPTER_WEIGHTS)) is None:
        return None
    with safe_open(file, "numpy") as weights:
        return (weights.metadata() or {}).get(CONFIG_KEY)


def _beside(folder: Name, file_name: str) -> Path | None:
    path = Path(folder, file_name).expanduser()
    return path if os.path.isfile(path) else None


def _on_the_hub(name: Name, file_name: str, revision: str | None = None, subfolder: str | None = None) -> Path | None:
    from huggingface_hub import hf_hub_download

    if os.path.exists(name):
        return None
    try:
        return Path(hf_hub_download(str(name), file_name, revision=revision, subfolder=subfolder or None))
    except (OSError, ValueError):
        return None
