"""Wraps a function of lm-eval, so that neither a change in lm-eval nor a fault of ours breaks someone else's run."""

import functools
import inspect
import itertools
import pkgutil
from collections.abc import Callable, Collection
from concurrent.futures import Future
from typing import Any

from lm_eval_bias_tasks.errors import BiasTasksError
from lm_eval_bias_tasks.messages import logger

OFF_SWITCH = "Set LM_EVAL_BIAS_DISABLE=1 to run without lm-eval-bias-tasks."


class Call:
    """One call of a wrapped function. `call["name"]` reads an argument, and `call()` runs the original."""

    def __init__(self, original: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.original, self.args, self.kwargs = original, args, kwargs
        self.is_ours = False
        """Set once the run is known to use one of our tasks or backends. From then on, our failures are raised."""
        self.outcome: Future[Any] = Future()
        """What the original returned or raised."""

    def __getitem__(self, name: str) -> Any:
        parameters = _signature(self.original).parameters
        given = dict(zip(parameters, self.args, strict=False)) | self.kwargs
        return given.get(name, parameters[name].default)

    def __call__(self, **changes: Any) -> Any:
        """Forward the arguments as they came, apart from `changes`."""
        names = list(_signature(self.original).parameters)[: len(self.args)]
        args = [changes.get(name, value) for name, value in itertools.zip_longest(names, self.args)]
        kwargs = self.kwargs | {name: value for name, value in changes.items() if name not in names}
        try:
            self.outcome.set_result(self.original(*args, **kwargs))
        except Exception as error:
            if not changes:  # Otherwise our change may be to blame, and the call is tried again without it.
                self.outcome.set_exception(error)
            raise
        return self.outcome.result()


_signature = functools.cache(inspect.signature)


def patch(target: str, needs: Collection[str], wrapper: Callable[[Call], Any]) -> None:
    """Route calls of `target` through `wrapper`, if it exists and has the parameters that the wrapper `needs`."""
    path, _, name = target.rpartition(".")
    try:
        original = getattr(owner := pkgutil.resolve_name(path), name)
        if missing := [one for one in needs if one not in _signature(original).parameters]:
            raise TypeError(f"it has no parameter {missing[0]}")
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        _warn_once(f"This lm-eval's {target} is not as expected ({error}), so the bias tasks may not work.")
        return
    if getattr(original, "wrapped_for_bias_tasks", False):
        return

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        call = Call(original, args, kwargs)
        try:
            return wrapper(call)
        except Exception as error:
            from_original = call.outcome.done() and error is call.outcome.exception()
            if from_original or call.is_ours or isinstance(error, BiasTasksError):
                raise
            _warn_once(f"Our hook on {target} failed ({error!r}), so lm-eval goes on without it.")
        return call.outcome.result() if call.outcome.done() else original(*args, **kwargs)

    wrapped.wrapped_for_bias_tasks = True  # type: ignore[attr-defined]
    setattr(owner, name, wrapped)


@functools.cache
def _warn_once(message: str) -> None:
    logger.warning("%s %s", message, OFF_SWITCH)
