"""What one model of an audit runs, and the `lm_eval` line that does the same."""

import functools
import hashlib
import json
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from lm_eval_bias_tasks import __version__, registry
from lm_eval_bias_tasks.auditing.subjects import Subject
from lm_eval_bias_tasks.errors import BackendError, OptionError
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.models.keys import revealed
from lm_eval_bias_tasks.probe import Need, Suite
from lm_eval_bias_tasks.settings.options import parse_options

SUITES: tuple[str, ...] = get_args(Suite)
QUICK_ITEMS = 500
SETTINGS, UNFINISHED, EARLIER = "settings.txt", "-unfinished", "earlier"
_ONLY_OF_THE_MACHINE = ("num_concurrent", "max_retries", "timeout", "api_key", "api_key_env")


def suite_tasks(suite: str) -> dict[str, Need]:
    """Each suite holds those before it."""
    if suite not in SUITES:
        raise OptionError(f"There is no suite {suite!r}. {suggestion(suite, SUITES)}")
    return {
        task: need
        for probe in registry.probes().values()
        for task, (smallest, need) in probe.suites.items()
        if SUITES.index(smallest) <= SUITES.index(suite)
    }


def tasks_for(
    subject: Subject, suite: Mapping[str, Need] | None, chosen: Sequence[str], index: Mapping[str, Any]
) -> list[str]:
    """A suite gives a model what it is good at. Of the tasks that a user chose, it gets all that it can do."""
    if suite is not None:
        return [task for task, need in suite.items() if not subject.abilities.isdisjoint(need.split("_or_"))]
    needs = suite_tasks(SUITES[-1])

    def can_do(task: str) -> bool:
        config = index[task].cfg or {}
        if isinstance(members := config.get("task"), list):
            return all(can_do(name) for name in members if isinstance(name, str) and name in index)
        writes = config.get("output_type") == "generate_until"
        if subject.only_writes:
            return writes or "output_type" not in config
        only_writes = writes and "question" not in config and needs.get(task, "writing") == "writing"
        cannot = config.get("output_type") == "loglikelihood_rolling" or only_writes
        return not (subject.backend == "hf-masked" and cannot)

    if not (tasks := list(filter(can_do, chosen))):
        raise BackendError(f"{subject.backend} can do none of these tasks. Choose others, or a suite.")
    return tasks


def with_tags_spelled_out(names: Sequence[str], index: Mapping[str, Any]) -> list[str]:
    entries = (index[name] for name in names)
    return list(
        dict.fromkeys(t for one in entries for t in (sorted(one.tags) if one.kind.name == "TAG" else [one.name]))
    )


def model_digest(subject: Subject) -> str:
    own = {name: revealed(value) for name, value in subject.arguments.items() if name not in _ONLY_OF_THE_MACHINE}
    return hashlib.sha256(json.dumps([subject.backend, own, subject.weights], sort_keys=True).encode()).hexdigest()[:8]


def stored_digest(run: Path) -> str:
    record = run / SETTINGS
    return record.read_text() if record.is_file() else ""


@dataclass(frozen=True)
class Plan:
    subject: Subject
    tasks: list[str]
    options: dict[str, Any]
    limit: int | None
    device: str
    folder: Path
    cache: Path
    include_path: str | None
    version: str = ""
    """Marks the runs and the cache of each version that a host has served since the first."""
    system_prompt: str = ""
    until_decided: bool = False
    rivals: tuple[str, ...] = ()
    """With `until_decided`, the other models and the tasks to rank by, which bear on when this one stops."""

    @property
    def arguments(self) -> dict[str, Any]:
        """For `simple_evaluate`."""
        subject = self.subject
        model = {"model": subject.backend, "model_args": dict(subject.arguments), "device": self.device}
        run = {"tasks": self.tasks, "limit": self.limit, "use_cache": str(self.cache)}
        run |= {"system_instruction": self.system_prompt or None}
        return model | run | {"apply_chat_template": subject.chat_template}

    @property
    def command(self) -> str:
        subject = self.subject
        pairs = ",".join(f"{name}={value}" for name, value in subject.arguments.items())
        is_plain = pairs.count(",") == len(subject.arguments) - 1
        words = [
            "lm_eval",
            "--model",
            subject.backend,
            "--model_args",
            pairs if is_plain else json.dumps(subject.arguments),
        ]
        words += ["--tasks", ",".join(self.tasks)]
        if subject.chat_template:
            words.append("--apply_chat_template")
        flags = {
            "device": not subject.only_writes and self.device,
            "limit": self.limit,
            "metadata": self.options and json.dumps(self.options, ensure_ascii=False, default=str),
            "system_instruction": self.system_prompt,
            "include_path": self.include_path,
            "use_cache": self.cache,
            "output_path": self.folder,
        }
        words += [word for name, value in flags.items() if value for word in (f"--{name}", str(value))]
        return shlex.join([*words, "--log_samples"])

    @property
    def earlier_folder(self) -> Path:
        """Where its run is made, and where that is kept while another is in the folder."""
        return self.folder.parent.with_name(EARLIER) / f"{self.folder.name}-{self.digest}"

    @property
    def finished_digest(self) -> str:
        """That of the run which is in the folder now, if there is one."""
        return stored_digest(self.folder)

    @functools.cached_property
    def digest(self) -> str:
        """A finished run is kept only while all that could move its scores is the same, files' content included."""
        settings = [__version__, model_digest(self.subject), sorted(self.tasks), self.limit, self.options]
        if self.version:
            settings.append(self.version)
        if self.system_prompt:
            settings.append({"system prompt": self.system_prompt})
        if self.until_decided:
            settings.append({"until decided beside": self.rivals})
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True, default=str).encode())
        values = (one for value in self.options.values() for one in (value if isinstance(value, list) else [value]))
        named = [Path(os.path.expanduser(part)) for one in values for part in {str(one), *str(one).split(",")}]
        named += Path(self.include_path).rglob("*") if self.include_path else ()
        options = parse_options(self.options)
        named += (file for name in registry.BUILT_IN for file in registry.probe(name).files_behind(options))
        # Unlike Path.is_file, this does not raise for a sentence that is too long to be a file's name.
        for file in sorted(filter(os.path.isfile, named)):
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        return digest.hexdigest()[:12]
