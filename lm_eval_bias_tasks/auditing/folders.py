"""An audit's folder. A run is made under its digest, so one with other settings is never lost or taken for it."""

import contextlib
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from lm_eval_bias_tasks import terminal
from lm_eval_bias_tasks.auditing.plans import EARLIER, SETTINGS, UNFINISHED, Plan, stored_digest
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.files import write_atomically


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    if folder.is_file():
        raise OptionError(f"{folder} is a file. Name a folder for the audit.")
    (folder / "cache").mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "cache" / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise OptionError(f"Another audit is running in {folder}. Wait, or name a new folder.") from None
    with lock:
        yield


def has_finished(plan: Plan) -> bool:
    return plan.finished_digest == plan.digest or plan.earlier_folder.is_dir()


def put_in_place(plan: Plan, save: Callable[[Path], None] | None = None, is_finished: bool = True) -> Path:
    """Make the plan's run the model's current one. Without `save`, it is one that was finished before."""
    stored, digest = plan.finished_digest, plan.digest + ("" if is_finished else UNFINISHED)
    if save is None and stored == digest:
        return plan.folder
    made = plan.earlier_folder.with_name(f"{plan.folder.name}-{digest}")
    if save:
        shutil.rmtree(made, ignore_errors=True)
        save(made)
    write_atomically(made / SETTINGS, digest)
    if stored.removesuffix(UNFINISHED) == plan.digest:  # The new run holds all its answers.
        shutil.rmtree(plan.folder)
    else:
        set_aside(plan.folder)
    plan.folder.parent.mkdir(exist_ok=True)
    made.rename(plan.folder)
    with contextlib.suppress(OSError):
        made.parent.rmdir()
    return plan.folder


def set_aside(run: Path) -> None:
    """Move a run that is no longer its model's current one. The same settings bring it back."""
    if run.exists():
        kept = run.parent.with_name(EARLIER) / f"{run.name}-{stored_digest(run) or run.stat().st_mtime_ns}"
        shutil.rmtree(kept, ignore_errors=True)
        kept.parent.mkdir(exist_ok=True)
        terminal.say(f"The earlier run is now in {run.rename(kept)}.")


def set_page_aside(page: Path) -> None:
    if page.exists():
        kept = page.parent / EARLIER / page.name
        kept.parent.mkdir(exist_ok=True)
        terminal.say(f"The earlier report is now {page.replace(kept)}.")
