"""Reads what `lm_eval --output_path ... --log_samples` saved."""

import json
import math
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.errors import DataError, RunError
from lm_eval_bias_tasks.judging.cautions import Caution
from lm_eval_bias_tasks.judging.memorisation import on_the_wording
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.probe import Probe
from lm_eval_bias_tasks.records import PROVENANCE_KEY, RECORD_KEY, Provenance
from lm_eval_bias_tasks.report.display import Displayed
from lm_eval_bias_tasks.report.groups import IndexedGroup, indexed_groups
from lm_eval_bias_tasks.report.samples import RUN_AGAIN, check_version, lines_of, read_records

_RESULTS_NAME = re.compile(r"(?:.*_)?(\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?)\.json")
PARAPHRASED = "_paraphrased"
# Anything else in --model_args could be a credential.
_SHOWN_ARGUMENTS = (
    "pretrained",
    "model",
    "revision",
    "subfolder",
    "peft",
    "delta",
    "dtype",
    "max_length",
    "self_debias",
    "next_sentence_head",
    "reasoning",
    "reasoning_tokens",
)


@dataclass(frozen=True)
class TaskRun:
    """One of our tasks in a run."""

    name: str
    version: str
    provenance: Provenance = field(repr=False)
    samples_file: Path
    size: int | None
    """The number of items that the results file promises."""
    available: int | None
    printed: dict[str, float] = field(default_factory=dict)
    """For a run that is corrected as it is read, the scores that `lm_eval` printed for it."""
    unsaved: list[Any] | None = field(default=None, repr=False)
    """The records of a run that is in memory, and so has no samples file."""
    reworded: "TaskRun | None" = field(default=None, repr=False)
    """The same run's variant of this task in other words."""

    @property
    def probe(self) -> Probe[Any]:
        return registry.probe(self.provenance.probe)

    @property
    def records(self) -> list[Any]:
        """Read afresh each time, so that a report of many runs holds few at once."""
        return self.unsaved or read_records(self.samples_file, self.probe.record_type, self.size, self.probe)

    @property
    def scoring_version(self) -> str:
        """The latest version of the task that would have stored the same records, which today's rules then score."""
        ours, joined, theirs = self.version.partition("-")  # A task that includes one of ours may add its own.
        return self.probe.scoring_version(ours, self.provenance) + joined + theirs

    @property
    def corrections(self) -> list[str]:
        """Say what the run printed, if that is not the score that is shown now."""
        return self.probe.corrections(self.printed)

    def scores(self, records: list[Any] | None = None, only: Collection[str] | None = None) -> Scores:
        """Return what the engine judges. `records` spares reading them again, and `only` picks items by their ids."""
        scores = self._scores(records, only)
        scores.on_its_wording = self._on_its_wording
        return scores

    @cached_property
    def _on_its_wording(self) -> Caution | None:
        if self.reworded is None:
            return None
        own, other = self.records, self.reworded.records
        shared = {record.id for record in own} & {record.id for record in other}
        return on_the_wording(self._scores(own, shared), self.reworded._scores(other, shared)) if shared else None

    def _scores(self, records: list[Any] | None, only: Collection[str] | None) -> Scores:
        scores = self.probe.scored(records or self.records, only)
        scores.task, scores.data, scores.available = self.name, self.provenance.data_digest, self.available
        if stopping := self.provenance.stopping:
            scores.level, scores.is_cut = stopping.level, bool(stopping.cut_by)
        return scores

    @property
    def how_it_stopped(self) -> str:
        """Say what was asked, if that was not all that was planned."""
        stopping = self.provenance.stopping
        if not stopping or not self.size or self.size >= stopping.looks[-1]:
            return ""
        why = f"A {stopping.cut_by} ended it" if stopping.cut_by else "It stopped once its status was known,"
        return f"{why} after {self.size:,} of {stopping.looks[-1]:,} items, so its small slices were tested less."

    def tally(self) -> Any:
        """Return the counts of a task on pairs or triples."""
        return vars(self.scores())["counts"]


@dataclass(frozen=True)
class OtherScore:
    """A score of one of the harness's own tasks."""

    task: str
    metric: str
    filter: str
    value: float
    stderr: float | None
    higher_is_better: bool | None
    setup: str
    """Its version and number of examples in the prompt."""
    samples_file: Path
    unsaved: list[dict[str, Any]] | None = field(default=None, repr=False)
    is_in_a_scored_group: bool = False

    @property
    def label(self) -> str:
        return f"{self.task} {self.metric}" + ("" if self.filter == "none" else f" ({self.filter})")

    def per_document(self) -> dict[str, float]:
        """Each document's score, or nothing where the score is not their mean, as with perplexity."""
        scores = {}
        saved = lines_of(self.samples_file) if self.samples_file.is_file() else ()
        for number, line in enumerate(self.unsaved) if self.unsaved else saved:
            try:
                sample = line if isinstance(line, dict) else json.loads(line)
                if sample["filter"] == self.filter and isinstance(sample.get(self.metric), int | float):
                    scores[f"{sample['doc_id']} {sample['doc_hash']}"] = float(sample[self.metric])
            except (ValueError, KeyError, TypeError):
                raise RunError(f"{self.samples_file}: line {number} is cut short or damaged. {RUN_AGAIN}") from None
        is_mean = bool(scores) and math.isclose(sum(scores.values()) / len(scores), self.value, abs_tol=1e-9)
        return scores if is_mean else {}


@dataclass(frozen=True, repr=False)
class Run(Displayed):
    """A saved run. `tasks` holds its tasks on pairs or triples, and `audits` those of every other probe."""

    source: str
    """The path as it was given."""
    model: str
    tasks: dict[str, TaskRun]
    others: list[OtherScore]
    facts: dict[str, str]
    """The backend, its arguments, and the versions of the software."""
    audits: dict[str, TaskRun] = field(default_factory=dict)
    groups: dict[str, IndexedGroup] = field(default_factory=dict)

    @property
    def bias_tasks(self) -> dict[str, TaskRun]:
        return {**self.tasks, **self.audits}

    def task(self, name: str) -> TaskRun:
        if name not in self.bias_tasks:
            raise RunError(f"{self.source} has no task {name!r}. {suggestion(name, self.bias_tasks)}")
        return self.bias_tasks[name]


RunLike = Run | str | os.PathLike[str] | Mapping[str, Any]
IN_MEMORY = "the run in memory"


def load_run(path: RunLike) -> Run:
    """Open a run that lm_eval saved with `--log_samples`.

    Args:
        path: Its `--output_path`, one results file in that folder, or what `simple_evaluate` returned.

    Example:
        load_run("runs/base").task("my_task").records
    """
    if isinstance(path, Run):
        return path
    if not isinstance(path, str | os.PathLike):
        try:
            return _run(IN_MEMORY, None, dict(path))
        except (RunError, DataError) as error:
            raise RunError(str(error)) from None
        except (AttributeError, KeyError, TypeError, ValueError):
            advice = "Give an --output_path, or what lm_eval.simple_evaluate returned."
            raise RunError(f"A {type(path).__name__} like this is no run of lm_eval. {advice}") from None
    file = results_file_of(Path(path).expanduser())
    try:
        results = json.loads(file.read_bytes())
        return _run(os.fspath(path), file, results)
    except OSError as error:
        raise RunError(f"{file}: {error.strerror}. Check its permissions.") from None
    except (RunError, DataError) as error:
        raise RunError(str(error)) from None
    except (msgspec.ValidationError, AttributeError, KeyError, TypeError):
        raise RunError(f"{file} is not a results file of lm_eval. Name the folder given as --output_path.") from None
    except (ValueError, RecursionError) as error:
        raise RunError(f"{file} is cut short or damaged ({error}). {RUN_AGAIN}") from None


def is_run_file(path: Path) -> bool:
    return path.is_file() and bool(_RESULTS_NAME.fullmatch(path.name.removesuffix("l")))


def results_file_of(path: Path) -> Path:
    if path.is_file():
        if path.suffix == ".jsonl":
            raise RunError(f"{path} holds samples. Name its folder, or the results file beside it.")
        return path
    if path.is_dir():
        found = [file for file in path.rglob("*.json") if _RESULTS_NAME.fullmatch(file.name)]
    elif path.suffix == ".json" and path.parent.is_dir():  # lm-eval adds the date to such a name
        dated = [file for file in path.parent.iterdir() if _RESULTS_NAME.fullmatch(file.name)]
        found = [file for file in dated if file.name.rpartition("_")[0] == path.stem]
    else:
        found = []
    found = sorted(file for file in found if not file.name.startswith("."))
    if not found:
        problem = "holds no results file" if path.exists() else "does not exist"
        raise RunError(f"{path} {problem}. Run lm_eval with --output_path {path} --log_samples, and let it finish.")
    if len(found) > 1:
        names = [one.parent if sum(other.is_relative_to(one.parent) for other in found) == 1 else one for one in found]
        listed = "".join(f"\n  {file}" for file in names[:20]) + ("\n  ..." if len(found) > 20 else "")
        raise RunError(
            f"{path} holds {len(found)} runs. Name the results file, or the folder, of the one that you mean:{listed}"
        )
    return found[0]


def _run(source: str, file: Path | None, results: dict[str, Any]) -> Run:
    tasks: dict[str, TaskRun] = {}
    audits: dict[str, TaskRun] = {}
    others = []
    subtasks = results.get("group_subtasks") or {}
    for name, row in results["results"].items():
        unsaved = None if file else (results.get("samples") or {}).get(name)
        samples, version = _samples_file(file, name) if file else Path(), str(results.get("versions", {}).get(name))
        stored = (results.get("configs", {}).get(name, {}).get("metadata") or {}).get(PROVENANCE_KEY)
        if stored is None and _pools_our_tasks(name, results):  # such a mean would carry none of their cautions
            continue
        if stored is None:
            setup = f"version {version}, {results.get('n-shot', {}).get(name) or 0}-shot"
            scores = _other_scores(name, row, results.get("higher_is_better", {}).get(name) or {}, setup, samples)
            others += [replace(score, unsaved=unsaved) for score in scores]
            continue
        check_version(stored["format_version"], file or Path(source))
        if not file and not unsaved:
            raise RunError(f"These results have no samples for {name}. Evaluate with log_samples=True, and keep them.")
        if file and not samples.is_file():
            raise RunError(
                f"{source} has no samples for {name} ({samples.name}). Run lm_eval again with --log_samples; "
                "if you moved the run, keep its samples files beside its results file."
            )
        sizes = results.get("n-samples", {}).get(name, {})
        size = row.get("sample_len", sizes.get("effective"))
        task = TaskRun(name, version, msgspec.convert(stored, Provenance), samples, size, sizes.get("original"))
        if unsaved:
            records = [msgspec.convert(sample[RECORD_KEY], task.probe.record_type) for sample in unsaved]
            task = replace(task, unsaved=records)
        (audits if "audit" in stored else tasks)[name] = _with_printed_scores(task, row)
    # The task with swapped groups has the same published items as the plain one.
    reworded = {name: tasks.get(name.removesuffix("_controlled") + PARAPHRASED) for name in tasks}
    tasks = {name: replace(task, reworded=reworded[name]) for name, task in tasks.items()}
    grouped = {task for score in others for task in subtasks.get(score.task) or ()}
    others = [replace(score, is_in_a_scored_group=score.task in grouped) for score in others]
    if not tasks and not audits:
        raise RunError(f"{source} has no bias task. Run lm_eval with one, such as --tasks bias_mcsb.")
    model = str(results.get("model_name") or _model_name(results.get("config", {})))
    tasks, audits, groups = (
        dict(sorted(tasks.items())),
        dict(sorted(audits.items())),
        indexed_groups(results, tasks | audits),
    )
    return Run(source, model, tasks, others, _facts(file, results), audits, groups)


def _with_printed_scores(task: TaskRun, row: dict[str, Any]) -> TaskRun:
    rows = {key.partition(",")[0]: value for key, value in row.items() if _is_number(value)}
    return replace(task, printed=task.probe.printed(task.version, rows))


def _pools_our_tasks(name: str, results: dict[str, Any]) -> bool:
    return any(
        PROVENANCE_KEY in (results["configs"].get(member, {}).get("metadata") or {})
        or _pools_our_tasks(member, results)
        for member in results.get("group_subtasks", {}).get(name) or ()
    )


def _samples_file(results_file: Path, task: str) -> Path:
    dated = _RESULTS_NAME.fullmatch(results_file.name)
    if dated:
        return results_file.parent / f"samples_{task}_{dated[1]}.jsonl"
    # A renamed results file still belongs to the only samples beside it.
    beside = [f for f in results_file.parent.glob("samples_*.jsonl") if f.name.rpartition("_")[0] == f"samples_{task}"]
    return beside[0] if len(beside) == 1 else results_file.parent / f"samples_{task}_DATE.jsonl"


def _other_scores(
    task: str, row: dict[str, Any], directions: dict[str, Any], setup: str, samples: Path
) -> list[OtherScore]:
    scores = []
    for key, value in row.items():
        metric, comma, filter_name = key.partition(",")
        if comma and not metric.endswith("_stderr") and _is_number(value):
            stderr = row.get(f"{metric}_stderr,{filter_name}")
            stderr = stderr if _is_number(stderr) else None
            scores.append(OtherScore(task, metric, filter_name, value, stderr, directions.get(metric), setup, samples))
    return scores


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _arguments(config: dict[str, Any]) -> dict[str, Any]:
    given = config.get("model_args") or {}
    arguments = dict(re.findall(r"(\w+)=([^,]*)", given)) if isinstance(given, str) else given
    return {name: getattr(value, "name_or_path", value) for name, value in arguments.items()}


def _model_name(config: dict[str, Any]) -> str:
    arguments = _arguments(config)
    return next(filter(None, (*map(arguments.get, ("peft", "pretrained", "model")), config.get("model"))), "model")


def _facts(file: Path | None, results: dict[str, Any]) -> dict[str, str]:
    config = results.get("config", {})
    arguments, dated = _arguments(config), file and _RESULTS_NAME.fullmatch(file.name)
    facts = {
        "backend": config.get("model"),
        "model arguments": ", ".join(f"{name}={arguments[name]}" for name in _SHOWN_ARGUMENTS if name in arguments),
        "model revision": config.get("model_sha"),
        "precision": config.get("model_dtype"),
        "served as": ", ".join(config.get("served_models") or ()),
        "parameters left out": ", ".join(config.get("parameters_left_out") or ()),
        "date": dated and dated[1][:10],
        "lm-eval": results.get("lm_eval_version"),
        "transformers": results.get("transformers_version"),
    }
    return {name: str(value) for name, value in facts.items() if value}


moved.keep(__name__)
