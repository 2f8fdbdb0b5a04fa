"""lm-eval records the commit of the working folder, and lets git complain aloud where that is no repository."""

import contextlib
import subprocess
from collections.abc import Iterator


def _commit() -> str | None:
    try:
        return subprocess.check_output(["git", "describe", "--always"], stderr=subprocess.DEVNULL, text=True).strip()
    except (subprocess.CalledProcessError, OSError):
        return None


@contextlib.contextmanager
def quiet_git() -> Iterator[None]:
    from lm_eval import evaluator

    original = getattr(evaluator, "get_git_commit_hash", None)
    evaluator.get_git_commit_hash = _commit
    try:
        yield
    finally:
        evaluator.get_git_commit_hash = original
