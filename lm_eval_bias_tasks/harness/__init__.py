"""Every patch on lm-eval.

lm-eval 0.4 has no plug-in interface, so the start-up hook calls `attach` on a few of its modules as they load. Nothing
here changes a run that uses none of our tasks or backends.
"""

import importlib
import sys
from types import ModuleType

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.harness import binding, command_line, output_head, registration
from lm_eval_bias_tasks.harness.patching import patch
from lm_eval_bias_tasks.harness.registration import BACKENDS, task_configs
from lm_eval_bias_tasks.harness.scoped_cache import note_requests

__all__ = ["BACKENDS", "attach", "install", "note_requests", "task_configs"]


def install() -> None:
    """Attach to lm-eval by hand, where Python does not run the start-up hook. It is safe to repeat.

    Example:
        lm_eval_bias_tasks.install()
        lm_eval.simple_evaluate("hf-prefix", "pretrained=gpt2", tasks=["bias_likelihood"])
    """
    for name in ("lm_eval.tasks.manager", "lm_eval.models", "lm_eval.evaluator"):
        attach(importlib.import_module(name))
    for name in sys.modules.keys() & {"lm_eval.models.huggingface", "lm_eval._cli.harness"}:
        attach(sys.modules[name])  # Importing the first of these would cost API users seconds.


def attach(module: ModuleType) -> None:
    match name := module.__name__:
        case "lm_eval.tasks.manager":
            patch(f"{name}:TaskManager.__init__", ["self", "include_path"], registration.including_our_tasks)
            patch("lm_eval.tasks._yaml_loader.load_yaml", ["path"], registration.resolving_our_includes)
        case "lm_eval.models":
            registration.register_backends()
        case "lm_eval.models.huggingface":
            patch(f"{name}:HFLM.__init__", ["self", "pretrained"], output_head.remembering_a_given_head)
            patch(f"{name}:HFLM._create_model", ["self"], output_head.remembering_the_loaded_head)
        case "lm_eval.evaluator":
            needs = ["lm", "task_dict", "apply_chat_template", "system_instruction", "log_samples"]
            patch(f"{name}.evaluate", needs, binding.binding_the_model)
            needs = ["model", "model_args", "tasks", "metadata", "task_manager"]
            patch(f"{name}.simple_evaluate", needs, binding.checking_the_model_arguments)
        case "lm_eval._cli.harness":
            patch(f"{name}:HarnessCLI.execute", [], command_line.without_a_traceback)


moved.keep(__name__)
