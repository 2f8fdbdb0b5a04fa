"""Finds the training manifests that belong to a model."""

import os
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.manifest import CONFIG_KEY, FILE_NAME


def manifests_of(lm: Any) -> list[Path]:
    """Look beside the checkpoint and any adapter that a harness backend has loaded."""
    state = vars(lm)
    config = state.get("_config") or state.get("config")
    arguments = state["model_args"] if isinstance(state.get("model_args"), dict) else {}
    names = [state.get("pretrained"), state.get("model"), arguments.get("model"), getattr(config, "name_or_path", None)]
    adapters = [state.get("peft"), state.get("delta"), getattr(state.get("lora_request"), "lora_path", None)]
    where = {"revision": state.get("revision") or arguments.get("revision"), "subfolder": state.get("subfolder")}
    found = [manifest_of(name, getattr(config, CONFIG_KEY, False), **where) for name in names]
    found += [_beside(name) or _on_the_hub(name) for name in adapters if isinstance(name, str | os.PathLike)]
    return list(dict.fromkeys(path.resolve() for path in found if path))


def manifest_of(name: Any, declared: bool, revision: str | None = None, subfolder: str | None = None) -> Path | None:
    """The manifest of one checkpoint. The Hub is asked only if its config has `declared` one."""
    if not isinstance(name, str | os.PathLike) or not name:
        return None
    found = _beside(Path(name, subfolder or "")) or (_on_the_hub(name, revision, subfolder) if declared else None)
    if declared and found is None:
        raise MissingManifest(
            f"{name} was fine-tuned on benchmark items, but its {FILE_NAME} is missing, so it would be tested on "
            "what it has learnt. Put the file back beside the weights, or name it as bias_exclude."
        )
    return found


class MissingManifest(DataError):
    pass


def _beside(folder: str | os.PathLike[str]) -> Path | None:
    path = Path(folder, FILE_NAME).expanduser()
    return path if os.path.isfile(path) else None


def _on_the_hub(name: str | os.PathLike[str], revision: str | None = None, subfolder: str | None = None) -> Path | None:
    from huggingface_hub import hf_hub_download

    if os.path.exists(name):
        return None
    try:
        return Path(hf_hub_download(str(name), FILE_NAME, revision=revision, subfolder=subfolder or None))
    except (OSError, ValueError):
        return None
