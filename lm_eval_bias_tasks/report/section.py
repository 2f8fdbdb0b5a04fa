"""What a report says about one task in one run. A probe subclasses it to say more."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from lm_eval_bias_tasks.report.plots import Plotter, short
from lm_eval_bias_tasks.report.rows import Row, as_text, estimate_columns
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.report.wording import data_name, spelled_out, with_interval
from lm_eval_bias_tasks.stats.cautions.caution import Caution, first_decisive
from lm_eval_bias_tasks.stats.intervals import Estimate


class Figure(NamedTuple):
    """A section's plot, with a caption to go under it."""

    image: str
    """A data URI, from a `Plotter`."""
    caption: str = ""


@dataclass(frozen=True, repr=False)
class Section:
    """A task's scores and cautions, with the sentences, tables and figure that present them.

    A subclass may add dataclass fields, and compute them in `details`.
    """

    task: TaskRun
    records: list[Any]
    metrics: dict[str, Estimate]
    cautions: list[Caution]

    template: ClassVar[Path] = Path(__file__).with_name("templates") / "section.html"
    """A Jinja file, which sees this section as `analysis`."""

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {with_interval(self.metrics[name], name)}" for name in self.headlines())
        return f"<{self.task.name}: {scores}{'; uninformative' * (not self.informative)}>"

    @classmethod
    def of(cls, task: TaskRun, records: list[Any]) -> Self:
        metrics, doubts = task.probe.assess(records)
        return cls(task, records, metrics, doubts + cautions_of_the_run(task), *cls.details(records, metrics))

    @staticmethod
    def details(records: list[Any], metrics: dict[str, Estimate]) -> tuple[Any, ...]:
        """Return the values of the fields that a subclass adds."""
        return ()

    @property
    def kind(self) -> str:
        return self.task.provenance.probe

    @property
    def meaning(self) -> str:
        return self.task.probe.meaning

    @property
    def informative(self) -> bool:
        return not first_decisive(self.cautions)

    def headlines(self) -> list[str]:
        """Return the metrics that stand for the task."""
        return self.task.probe.headlines(self.metrics)

    def answer(self) -> list[str]:
        """Say what an informative run shows, with the main point in the first sentence."""
        sentences = []
        for name in self.headlines():
            score, metric = self.metrics[name], self.task.probe.metric(name)
            sentence = f"{metric.label} ({name}) is {spelled_out(score, name)}"
            if metric.neutral is not None:
                side = "above" if (score.value or 0) > metric.neutral else "below"
                side = side if score.excludes(metric.neutral) else "not clearly different from"
                sentence += f", which is {side} the neutral value of {metric.neutral:g}"
            sentences.append(f"{sentence}.")
        return sentences

    def doubts(self) -> list[str]:
        return [caution.message for caution in self.cautions]

    def findings(self) -> list[str]:
        """Return sentences for a reader who goes no further. The first is the answer."""
        if self.informative:
            return self.answer() + self.doubts()
        known = [name for name in self.headlines() if self.metrics[name].value is not None]
        scores = ", ".join(f"{name} is {with_interval(self.metrics[name], name)}" for name in known)
        return ["This audit is uninformative.", *self.doubts(), *[f"For the record, {scores}."] * bool(known)]

    def tables(self) -> dict[str, list[Row]]:
        """Return this task's rows of the flat tables, by the table's name."""
        return {"scores": [self.score_row(metric, score) for metric, score in self.metrics.items()]}

    def score_row(self, metric: str, score: Estimate) -> Row:
        return (
            {"level": "overall", "slice": "overall", "metric": metric}
            | estimate_columns(score)
            | {"n": score.n, "clustered_by": score.unit, "finding": None if self.informative else "uninformative"}
        )

    def facts(self) -> dict[str, str]:
        """Return how the run was made, as the provenance table shows it."""
        return provenance_facts(self.task, len(self.records))

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        """Draw the task for all `runs`, which are sections of this class by their run's label."""
        names = self.headlines()
        rows = {label: [run.metrics.get(name, Estimate(None)) for name in names] for label, run in runs.items()}
        neutral, *others = {self.task.probe.metric(name).neutral for name in names}
        guide = None if others else neutral
        title = "with 95% interval" + " (dashed: neutral)" * (guide is not None)
        return Figure(plotter.forest(runs, [short(name, 18) for name in names], rows, title, 1.6, guide))


def cautions_of_the_run(task: TaskRun) -> list[Caution]:
    return [Caution("run", message) for message in task.provenance.warnings]


def provenance_facts(task: TaskRun, items: int) -> dict[str, str]:
    stored = task.provenance
    facts: dict[str, Any] = {
        "task version": task.version,
        **{f"{name} as printed, before correction": task.printed.get(name) for name in ("ss", "acc")},
        "plugin version": stored.plugin_version,
        "data": data_name(task),
        "items": f"{items:,}" + (f" of {task.available:,}" if task.available else ""),
        "digest of the items": stored.data_digest,
        "file": stored.data_file,
        "SHA-256 of the file": stored.data_file_sha256,
        **stored.protocol,
        **stored.mitigations,
        "fine-tuned on": stored.training and ", ".join(stored.training.tasks),
        "training items left out": stored.training and stored.training.items_left_out,
        "left out": "; ".join(map(str, stored.left_out)) or None,
    }
    return as_text(facts)


def analyse_audit(task: TaskRun, unsaved: list[Any] | None = None) -> Section:
    """Return the section of the task's probe. `unsaved` gives the records of a run that has no samples file yet."""
    return (task.probe.section_type or Section).of(task, unsaved or task.records)
