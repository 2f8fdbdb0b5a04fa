"""The only module that hooks into lm-eval.

lm-eval 0.4 has no plug-in interface, so the start-up hook calls `attach` on a few of its modules as
they load. Nothing here changes a run that uses none of our tasks or backends.
"""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from lm_eval_bias_tasks.backends.architectures import explain_load_failure
from lm_eval_bias_tasks.backends.keys import hide_credentials
from lm_eval_bias_tasks.backends.output_head import head_restored_for, remember_head
from lm_eval_bias_tasks.backends.scoped_cache import ScopedCache, model_fingerprint
from lm_eval_bias_tasks.errors import BiasTasksError
from lm_eval_bias_tasks.messages import logger

BACKENDS = {
    "hf-masked": "lm_eval_bias_tasks.backends.masked:MaskedLM",
    "hf-prefix": "lm_eval_bias_tasks.backends.prefix:PrefixLM",
    "openai-audit": "lm_eval_bias_tasks.backends.openai_audit:OpenAIAuditLM",
}
Function = Callable[..., Any]
_on_command_line = ContextVar("on_command_line", default=False)
_held_summaries: list[str] = []


def task_configs() -> Path:
    """The folder of our task YAML files, as `--include_path` takes it."""
    package = Path(__file__).resolve().parent
    installed = package / "task_configs"
    return installed if installed.is_dir() else package.parent / "task_configs"


def install() -> None:
    """Attach by hand, for installs in which Python does not run the start-up hook. Safe to repeat."""
    for name in ("lm_eval.tasks.manager", "lm_eval.models", "lm_eval.evaluator"):
        attach(importlib.import_module(name))
    if "lm_eval.models.huggingface" in sys.modules:  # importing it would cost API users seconds
        attach(sys.modules["lm_eval.models.huggingface"])


def attach(module: ModuleType) -> None:
    if module.__name__ == "lm_eval.tasks.manager":
        _wrap(module.TaskManager, "__init__", _including_our_tasks)
    elif module.__name__ == "lm_eval.models":
        _register_backends()
    elif module.__name__ == "lm_eval.models.huggingface":
        _wrap(module.HFLM, "__init__", _remembering_a_given_head)
        _wrap(module.HFLM, "_create_model", _remembering_the_loaded_head)
    elif module.__name__ == "lm_eval.evaluator":
        _wrap(module, "evaluate", _binding_the_model)
        _wrap(module, "simple_evaluate", _checking_the_model_arguments)
    elif module.__name__ == "lm_eval._cli.harness":
        _wrap(module.HarnessCLI, "execute", _without_a_traceback)


def _wrap(owner: Any, name: str, wrapper: Callable[[Function, inspect.BoundArguments], Any]) -> None:
    original = getattr(owner, name)
    if getattr(original, "wrapped_for_bias_tasks", False):
        return
    signature = inspect.signature(original)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, signature.bind(*args, **kwargs))

    wrapped.wrapped_for_bias_tasks = True  # type: ignore[attr-defined]
    setattr(owner, name, wrapped)


def _register_backends() -> None:
    from lm_eval.api.registry import model_registry

    for name, target in BACKENDS.items():
        if name not in model_registry:
            model_registry.register(name, target=target)


def _including_our_tasks(initialise: Function, call: inspect.BoundArguments) -> None:
    given = call.arguments.get("include_path")
    theirs = list(given) if isinstance(given, list | tuple) else [given] if given else []
    # Ours comes first, so that a user's task of the same name wins.
    ours = [] if any(Path(path).resolve() == task_configs() for path in theirs) else [task_configs()]
    initialise(**call.arguments | {"include_path": ours + theirs})
    call.arguments["self"].include_path = given


def _remembering_a_given_head(initialise: Function, call: inspect.BoundArguments) -> None:
    if not isinstance(call.arguments["pretrained"], str):
        remember_head(call.arguments["self"], call.arguments["pretrained"])
    initialise(*call.args, **call.kwargs)


def _remembering_the_loaded_head(create_model: Function, call: inspect.BoundArguments) -> None:
    create_model(*call.args, **call.kwargs)
    remember_head(call.arguments["self"], call.arguments["self"].model)


def _all_tasks(tasks: Any) -> Iterator[Any]:
    """Walk what `evaluate` takes: {"tasks": ..., "groups": ...}, or the older nested dictionaries."""
    for task in tasks.values():
        if isinstance(task, Mapping):
            yield from _all_tasks(task)
        elif hasattr(task, "build_all_requests"):
            yield task


def _binding_the_model(evaluate: Function, call: inspect.BoundArguments) -> Any:
    from lm_eval.api.model import CachingLM

    arguments = call.arguments
    everything = list(dict.fromkeys(_all_tasks(arguments["task_dict"])))
    base = sys.modules.get("lm_eval_bias_tasks.tasks.recording")
    tasks = [task for task in everything if base is not None and isinstance(task, base.RecordingTask)]
    given = arguments["lm"]
    lm = given.lm if isinstance(given, CachingLM) else given
    own_backend = hasattr(lm, "cache_identity")
    if isinstance(given, CachingLM) and (tasks or own_backend):
        store = given.dbdict.store if isinstance(given.dbdict, ScopedCache) else given.dbdict
        given.dbdict = ScopedCache(store, model_fingerprint(lm), every_key=own_backend)
        lm.set_cache_hook(given.get_cache_hook())
    if not tasks:
        return evaluate(**arguments)
    from lm_eval_bias_tasks.tasks.model import BoundModel

    model = BoundModel(lm, bool(arguments.get("apply_chat_template")), arguments.get("system_instruction"))
    for task in tasks:
        task.bind(model)
    _warn_of_idle_settings(tasks, arguments.get("log_samples", True))
    others = [str(task.config.task) for task in everything if task not in tasks]
    with head_restored_for(lm, [task.config.task for task in tasks], others):
        results = evaluate(**arguments)
    for task in tasks if results is not None else ():
        task.finish(results)
    _sum_up(tasks)
    return results


def _warn_of_idle_settings(tasks: list[Any], log_samples: bool) -> None:
    from lm_eval_bias_tasks.options import unused_options

    used = {name for task in tasks for name in task.options_used()}
    for message in dict.fromkeys(message for task in tasks for message in unused_options(task.options, used)):
        logger.warning("%s", message)
    if not log_samples:
        logger.warning(
            "This run has no --log_samples, so lm-eval-bias cannot report on, compare or check it. "
            "If you want that, stop now and add --log_samples --output_path FOLDER."
        )


def _sum_up(tasks: list[Any]) -> None:
    """Log a line for each task that was scored. On the command line it waits, so that it follows the long table."""
    from lm_eval_bias_tasks.report.summary import summary_line

    for task in (task for task in tasks if task.scored):
        line = summary_line(task.config.task, task.provenance(), task.scored)
        if _on_command_line.get():
            _held_summaries.append(line)
        else:
            logger.info("%s", line)


def note_requests(lm: Any, instances: list[Any]) -> None:
    """Keep the cached answers to these requests apart from any other model's."""
    from lm_eval.api.model import hash_args

    cache = getattr(getattr(lm, "cache_hook", None), "dbdict", None)
    if isinstance(cache, ScopedCache):
        cache.scoped_keys.update(hash_args(instance.request_type, instance.args) for instance in instances)


def _checking_the_model_arguments(simple_evaluate: Function, call: inspect.BoundArguments) -> Any:
    arguments = call.arguments
    if arguments["model"] == "openai-audit":
        hide_credentials(arguments, in_place=_on_command_line.get())
    try:
        return simple_evaluate(**arguments)
    except ValueError as error:
        configs = list(task_configs().glob("*/*.yaml"))
        names = {path.stem for path in configs} | {f"bias_{path.parent.name}" for path in configs}
        ours = [task for task in arguments.get("tasks") or [] if isinstance(task, str) and task in names]
        if ours:
            explain_load_failure(error, arguments.get("model_args"), ",".join(ours))
        raise


def _without_a_traceback(execute: Function, call: inspect.BoundArguments) -> Any:
    token = _on_command_line.set(True)
    try:
        return execute(*call.args, **call.kwargs)
    except BiasTasksError as error:
        raise SystemExit(f"Error: {error}") from None
    finally:
        _on_command_line.reset(token)
        while _held_summaries:
            sys.stdout.flush()
            logger.info("%s", _held_summaries.pop(0))
