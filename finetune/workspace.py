"""Where a run keeps its progress. The output folder appears whole, at the end, or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import filelock

from lm_eval_bias_tasks.data.manifest import FILE_NAME, Manifest, read_manifest
from lm_eval_bias_tasks.errors import OptionError

from .recipe import FREE_TO_CHANGE

_SETUP = ("processes", "base_revision", "prompts", "corpus_digest")


class Workspace:
    def __init__(self, output: Path, overwrite: bool) -> None:
        self.output = output.expanduser().resolve()
        self.overwrite = overwrite
        if os.path.ismount(self.output) or Path.cwd().is_relative_to(self.output):  # it is replaced by a rename
            raise OptionError(f"{output} is a mount point or the working folder. Name a new folder inside it.")
        self.folder = self.output.with_name(f"{self.output.name}.training")
        self.result = self.folder / "result"

    def check(self, *inputs: str | None) -> None:
        """Stop if finishing would destroy something."""
        if not self.output.exists() or (self.output.is_dir() and not any(self.output.iterdir())):
            return
        if not (self.output / FILE_NAME).is_file():
            raise OptionError(f"{self.output} exists, and is no checkpoint of this command. Name a new folder.")
        for path in (Path(name).expanduser().resolve() for name in inputs if name):
            if path.exists() and path.is_relative_to(self.output):
                raise OptionError(f"The output would replace {path}, which the recipe reads. Name a new folder.")
        if not self.overwrite:
            raise OptionError(f"{self.output} holds a checkpoint. Name a new folder, or pass --overwrite.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.folder / "lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise OptionError(f"Another process is training into {self.output}. Wait, or name a new folder.") from None
        try:
            yield
        finally:
            lock.release()
            if not self._checkpoints() and not (self.folder / "replaced").exists():
                self._remove()

    def _checkpoints(self) -> list[Path]:
        """Oldest first. The manifest is written last, so one that a kill cut short has none."""
        whole = [file.parent for file in self.folder.glob(f"checkpoint-*/{FILE_NAME}")]
        return sorted(whole, key=lambda folder: int(folder.name.rpartition("-")[2]))

    def prepare(self, manifest: Manifest) -> None:
        """Keep only progress that this very run would have made."""
        kept = self._checkpoints()[-1:]
        if kept and (changed := _differences(read_manifest(kept[0]), manifest)):
            if not self.overwrite:
                raise OptionError(
                    f"{self.folder} holds an unfinished run that differs in: {', '.join(changed)}. Run it as it was, "
                    "to resume, or pass --overwrite to start again."
                )
            kept = []
        for folder in {*self.folder.glob("checkpoint-*"), *self.folder.glob("result")} - set(kept):
            _discard(folder)

    def resume_point(self) -> Path | None:
        return next(reversed(self._checkpoints()), None)

    def keep_only(self, checkpoint: Path) -> None:
        for folder in set(self._checkpoints()) - {checkpoint}:
            _discard(folder)

    def publish(self) -> None:
        self.check()
        if self.output.exists():
            shutil.rmtree(self.folder / "replaced", ignore_errors=True)
            self.output.rename(self.folder / "replaced")
        self.result.rename(self.output)
        self._remove()

    def _remove(self) -> None:
        """Only what a run writes, in case the folder was someone's own."""
        for folder in [*self.folder.glob("checkpoint-*"), self.result, self.folder / "replaced"]:
            _discard(folder)
        with contextlib.suppress(OSError):
            (self.folder / "lock").unlink(missing_ok=True)
            self.folder.rmdir()


def _discard(folder: Path) -> None:
    (folder / FILE_NAME).unlink(missing_ok=True)  # first, so that half a folder is never resumed from
    shutil.rmtree(folder, ignore_errors=True)


def _differences(earlier: Manifest, now: Manifest) -> list[str]:
    first, second = (
        manifest.recipe | {"items": manifest.items} | {name: manifest.training.get(name) for name in _SETUP}
        for manifest in (earlier, now)
    )
    # A field that a later release added is missing from the earlier run's recipe, and is off by default.
    changed = [name for name in second if first.get(name) != second[name] and (name in first or second[name])]
    return [name for name in changed if name not in FREE_TO_CHANGE]
