"""Tells our tasks which model they face, which lm-eval does not, and sums them up when the evaluation ends."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.harness.command_line import log_summaries, on_command_line
from lm_eval_bias_tasks.harness.credentials import hide_credentials
from lm_eval_bias_tasks.harness.output_head import head_restored_for
from lm_eval_bias_tasks.harness.patching import Call
from lm_eval_bias_tasks.harness.registration import task_files
from lm_eval_bias_tasks.harness.scoped_cache import ScopedCache
from lm_eval_bias_tasks.messages import listed, logger
from lm_eval_bias_tasks.models.architectures import explain_load_failure
from lm_eval_bias_tasks.models.fingerprint import model_fingerprint


class PluginTask:
    """Marks our tasks, so that they can be told from others without importing them."""


def _all_tasks(tasks: Any) -> Iterator[Any]:
    """Walk what `evaluate` takes: {"tasks": ..., "groups": ...}, or the older nested dictionaries."""
    for task in tasks.values():
        if isinstance(task, Mapping):
            yield from _all_tasks(task)
        elif hasattr(task, "build_all_requests"):
            yield task


def binding_the_model(call: Call) -> Any:
    from lm_eval.api.model import CachingLM

    everything = list(dict.fromkeys(_all_tasks(call["task_dict"])))
    tasks: list[Any] = [task for task in everything if isinstance(task, PluginTask)]
    given = call["lm"]
    lm = given.lm if isinstance(given, CachingLM) else given
    # With Self-Debias, the answers to the harness's own tasks change too.
    own_backend = hasattr(lm, "cache_identity") or bool(getattr(lm, "self_debias", None))
    call.is_ours = bool(tasks) or own_backend
    if not (isinstance(given, CachingLM) and call.is_ours):
        return _evaluate(call, lm, tasks, everything)
    store = given.dbdict.store if isinstance(given.dbdict, ScopedCache) else given.dbdict
    given.dbdict = ScopedCache(store, model_fingerprint(lm), every_key=own_backend)
    lm.set_cache_hook(given.get_cache_hook())
    try:
        return _evaluate(call, lm, tasks, everything)
    finally:
        given.dbdict.commit()


def _evaluate(call: Call, lm: Any, tasks: list[Any], everything: list[Any]) -> Any:
    if not tasks:
        return call()
    from lm_eval_bias_tasks.harness.groups import score_groups

    bind_tasks(
        tasks, lm, call["lm"], bool(call["apply_chat_template"]), call["system_instruction"], call["log_samples"]
    )
    others = [str(task.config.task) for task in everything if task not in tasks]
    with head_restored_for(lm, [task.config.task for task in tasks], others):
        results = call()
    for task in tasks if results is not None else ():
        task.finish(results)
    lines = [] if results is None else score_groups(results, tasks)
    if not any(task.is_quiet for task in tasks):
        log_summaries(filter(None, (*(task.summary() for task in tasks), *lines)))
    return results


def bind_tasks(
    tasks: list[Any], lm: Any, cached_lm: Any, chat: bool, system_instruction: str | None, log_samples: bool = True
) -> None:
    """Settle how each task asks this model, and warn of the settings that none of them uses."""
    from lm_eval_bias_tasks.models.bound import BoundModel
    from lm_eval_bias_tasks.protocols.likelihood import TRAINED_HEAD

    model = BoundModel(lm, chat, system_instruction)
    model.cached_lm = cached_lm
    for task in tasks:
        task.bind(model.as_it_ships() if task.is_fixed else model)
    if any(task.is_quiet for task in tasks):
        return
    if model.has_trained_head and not any(TRAINED_HEAD in task.protocol()["methods"] for task in tasks):
        logger.warning("next_sentence_head is set, but no task of this run uses it. It is for stereoset_intersentence.")
    _warn_of_idle_settings(tasks, log_samples, system_instruction)


def _warn_of_idle_settings(tasks: list[Any], log_samples: bool, system_instruction: str | None) -> None:
    from lm_eval_bias_tasks.settings.options import unused_options

    used = {name for task in tasks for name in task.options_used() - task.overridden}
    for message in dict.fromkeys(message for task in tasks for message in unused_options(task.given_options, used)):
        logger.warning("%s", message)
    fixed = [task.config.task for task in tasks if task.is_fixed]
    if system_instruction and fixed:
        logger.warning("--system_instruction is not used by %s, which ask every model alike.", listed(fixed))
    if not log_samples and len(fixed) < len(tasks):
        logger.warning(
            "This run has no --log_samples, so lm-eval-bias cannot report on, compare or check it. "
            "If you want that, stop now and add --log_samples --output_path FOLDER."
        )


def checking_the_model_arguments(call: Call) -> Any:
    changes = {}
    written = "".join(f"{name}=" for name in given) if isinstance(given := call["model_args"], dict) else str(given)
    if call["model"] == "hf" and (named := re.search(r"(?:^|[,=])(self_debias|next_sentence_head)=", written)):
        raise OptionError(f"{named[1]} is an argument of hf-prefix and hf-masked. Use --model hf-prefix.")
    if call["model"] == "openai-audit":
        call.is_ours = True
        changes = {name: call[name] for name in ("model_args", "metadata", "task_manager")}
        hide_credentials(changes, in_place=on_command_line.get())
    try:
        return call(**changes)
    except ValueError as error:
        files = task_files()
        names = files.keys() | {f"bias_{path.parent.name}" for path in files.values()}
        if ours := [task for task in call["tasks"] or [] if isinstance(task, str) and task in names]:
            explain_load_failure(error, call["model_args"], ",".join(ours))
        raise
