"""How to evaluate what was trained: with the prompts that it learnt."""

import json
import shlex
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.data.manifest import Manifest

from .recipe import READING, TASKS

HINT_WORDS_FILE = "hint_words.json"


def backend_for(encoder: bool) -> str:
    return "hf-masked" if encoder else "hf-prefix"


def task_options(manifest: Manifest) -> dict[str, Any]:
    options = {f"bias_{name}": value for name, value in manifest.mitigations.items()}
    if manifest.recipe.get("prompt"):
        options["bias_prompt"] = manifest.recipe["prompt"]
    if manifest.recipe.get("data_file"):
        benchmark = TASKS[manifest.task].benchmark if manifest.task in TASKS else "stereoset"
        options[f"bias_{benchmark}_file"] = manifest.recipe["data_file"]
        options |= {f"bias_{name}": value for name in READING if (value := manifest.recipe.get(name))}
    return options | ({"bias_system_role": True} if "bias_system_role" in options else {})


def command_for_checkpoint(folder: Path, manifest: Manifest) -> str:
    options = task_options(manifest)
    if "bias_hint_words" in options:
        options["bias_hint_words"] = str(folder / HINT_WORDS_FILE)
    switches = {"--apply_chat_template": "chat_template", "--trust_remote_code": "trust_remote_code"}
    flags = [flag for flag, field in switches.items() if manifest.recipe[field]]
    backend = backend_for(manifest.training["method"] == "choice_head")
    return command(backend, {"pretrained": str(folder)}, manifest.task, options, f"runs/{folder.resolve().name}", flags)


def command_after_corpus(folder: Path, manifest: Manifest, encoder: bool) -> str:
    """For the output of `debias` or `next-sentence`."""
    recipe, arguments, tasks = manifest.recipe, {"pretrained": str(folder)}, "stereoset_intrasentence_controlled"
    if "method" not in recipe:
        arguments, tasks = {"pretrained": recipe["model"], "next_sentence_head": str(folder)}, "stereoset_intersentence"
        arguments |= {"revision": recipe["revision"]} if recipe["revision"] != "main" else {}
    flags = ["--trust_remote_code"] if recipe["trust_remote_code"] else []
    return command(
        backend_for(encoder), arguments, tasks, task_options(manifest), f"runs/{folder.resolve().name}", flags
    )


def command(
    backend: str, arguments: dict[str, str], task: str, options: dict[str, Any], run: str, flags: list[str]
) -> str:
    model_args = ",".join(f"{name}={value}" for name, value in arguments.items())
    words = ["lm_eval", "--model", backend, "--model_args", model_args, "--tasks", task, *flags]
    words += ["--metadata", json.dumps(options, ensure_ascii=False)] if options else []
    return shlex.join([*words, "--log_samples", "--output_path", run])
