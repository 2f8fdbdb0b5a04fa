"""Makes our tasks and backends known to lm-eval, and lets a user's YAML include one of our tasks."""

from pathlib import Path
from typing import Any

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.harness.patching import Call
from lm_eval_bias_tasks.messages import logger, suggestion

BACKENDS = {
    "hf-masked": "lm_eval_bias_tasks.backends.masked:MaskedLM",
    "hf-prefix": "lm_eval_bias_tasks.backends.prefix:PrefixLM",
    "openai-audit": "lm_eval_bias_tasks.backends.openai_audit:OpenAIAuditLM",
    "python-app": "lm_eval_bias_tasks.backends.application:ApplicationLM",
}
INCLUDE_PREFIX = "lm_eval_bias:"
VERSION_KEY = "included_version"
"""Carries an included task's version past a user's own `metadata`, which replaces ours."""


def task_configs() -> Path:
    """The folder of our task YAML files, as `--include_path` takes it."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "task_configs"
    return installed if installed.is_dir() else package.parent / "task_configs"


def _folders() -> list[Path]:
    return [task_configs(), *(Path(p.task_configs) for p in registry.installed().values() if p.task_configs)]


def task_files() -> dict[str, Path]:
    return {file.stem: file for folder in _folders() for file in folder.rglob("*.yaml")}


def register_backends() -> None:
    from lm_eval.api.registry import model_registry

    for name, target in BACKENDS.items():
        if name not in model_registry:
            model_registry.register(name, target=target)


def including_our_tasks(call: Call) -> None:
    given = call["include_path"]
    theirs = list(given) if isinstance(given, list | tuple) else [given] if given else []
    named = {Path(path).resolve() for path in theirs}
    # Ours come first, so that a user's task of the same name wins.
    call(include_path=[*dict.fromkeys(folder for folder in _folders() if folder.resolve() not in named), *theirs])
    call["self"].include_path = given


def resolving_our_includes(call: Call) -> Any:
    """Read `include: lm_eval_bias:TASK` as that task's settings, without its name and its tags."""
    folder, found, name = str(call["path"]).rpartition(INCLUDE_PREFIX)
    if not found:
        config = call()
        # Only here is it known which of several files that include each other named the data.
        if VERSION_KEY in config and isinstance(file := config.get("data_file"), str) and file:
            config["data_file"] = str(Path(call["path"]).expanduser().resolve().parent / Path(file).expanduser())
        return config
    call.is_ours = True
    if (name := name.strip()) not in (files := task_files()):
        message = f"A task in {folder} includes {name!r}, and there is no such task. {suggestion(name, files)}"
        logger.warning("%s", message)  # While it indexes, lm-eval skips a faulty file in silence.
        raise OptionError(message)
    config = {key: value for key, value in call(path=files[name]).items() if key not in ("task", "task_alias", "tag")}
    return config | {VERSION_KEY: config.get("metadata", {}).get("version")}
