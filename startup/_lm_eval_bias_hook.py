"""Runs at interpreter start and waits for lm-eval to be imported.

Every Python process in the environment pays for this module, so until then it imports nothing but `sys`.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

WATCHED = (
    "lm_eval._cli.harness",
    "lm_eval.evaluator",
    "lm_eval.models",
    "lm_eval.models.huggingface",
    "lm_eval.tasks.manager",
)


class Finder:
    """Lets the other finders locate a watched module, and attaches the plugin once it has run."""

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in WATCHED:
            return None
        import os

        if os.environ.get("LM_EVAL_BIAS_DISABLE", "").lower() not in ("", "0", "false", "no", "off"):
            return None
        # Only later finders, or two hooks that both delegate would call each other for ever.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                _attach_after_loading(spec)
                return spec
        return None


def _attach_after_loading(spec: "ModuleSpec") -> None:
    if spec.loader is None:
        return
    execute = spec.loader.exec_module

    def exec_module(module: "ModuleType") -> None:
        execute(module)
        if module.__name__ != spec.name:  # a loader may serve several modules
            return
        try:
            from lm_eval_bias_tasks.harness import attach

            attach(module)
        except Exception as error:  # a broken plugin must not take lm-eval down with it
            print(f"lm-eval-bias-tasks could not attach to {spec.name}: {error!r}", file=sys.stderr)

    spec.loader.exec_module = exec_module  # type: ignore[method-assign]


def install() -> None:
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
