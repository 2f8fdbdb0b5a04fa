"""What a report says about one task in one run. A probe subclasses it to say more."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from lm_eval_bias_tasks.judging.assessment import cautions_of, decisive_caution, findings_of
from lm_eval_bias_tasks.judging.cautions import Caution, first_decisive
from lm_eval_bias_tasks.judging.findings import Finding, worst_status
from lm_eval_bias_tasks.judging.index import table_of
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.report.plotter import Plotter, short
from lm_eval_bias_tasks.report.rows import Row, as_text, estimate_columns
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.report.verdict import TaskVerdict
from lm_eval_bias_tasks.report.wording import data_name, spelled_out, title_of, with_interval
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
    across_template: ClassVar[Path | None] = None
    """One that sets this class's tasks beside each other, once in a page. It sees `report`, and the class as `kind`."""

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {with_interval(self.metrics[name], name)}" for name in self.headlines())
        return f"<{self.task.name}: {scores}{'' if self.informative else '; uninformative'}>"

    @classmethod
    def of(cls, task: TaskRun, records: list[Any]) -> Self:
        scores = task.scores(records)
        metrics = table_of(scores)
        cautions = cautions_of(scores) + cautions_of_the_run(task)
        return cls(task, records, metrics, cautions, *cls.details(records, metrics)).knowing(scores)

    def knowing(self, scores: Scores) -> Self:
        """Spare the section from computing its scores again."""
        vars(self)["measured"] = scores
        return self

    @cached_property
    def measured(self) -> Scores:
        return self.task.scores()

    @cached_property
    def judged(self) -> TaskVerdict:
        """The engine's findings, under the default limits."""
        return TaskVerdict(title_of(self.task, self.measured), self.measured, findings_of(self.measured))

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

    @property
    def says_something(self) -> bool:
        """Whether it is informative as a whole, and has no slice that makes it uninformative."""
        return self.informative and self.judged.status != "uninformative"

    @property
    def groups_tested(self) -> tuple[str, ...]:
        """The groups of people that a card names, if the task sets a few against each other."""
        return ()

    def headlines(self) -> list[str]:
        """Return the metrics that stand for the task."""
        return self.task.probe.headlines(self.metrics)

    @property
    def main(self) -> str:
        """The metric that its slices are shown by."""
        return (self.measured.biases() or self.headlines())[0]

    @property
    def overall_metrics(self) -> dict[str, Estimate]:
        return self.metrics

    def status_on(self, slicing: str, name: str) -> str | None:
        return status_on(self.measured, slicing, name)

    def slice_findings(self) -> dict[str, list[Finding]]:
        """Return the findings on each slicing."""
        found: dict[str, list[Finding]] = {}
        for finding in self.judged.findings:
            if finding.slice is not None:
                found.setdefault(finding.slicing, []).append(finding)
        return found

    def answer(self) -> list[str]:
        """Describe an informative run. The engine's verdict stands before this."""
        sentences = []
        for name in self.headlines():
            score, metric = self.metrics[name], self.task.probe.metric(name)
            sentence = f"{metric.label} ({name}) is {spelled_out(score, name)}"
            if metric.neutral is not None:
                side = "above" if score.value_or_nan > metric.neutral else "below"
                side = side if score.excludes(metric.neutral) else "not clearly different from"
                sentence += f", which is {side} the neutral value of {metric.neutral:g}"
            sentences.append(f"{sentence}.")
        return sentences

    def doubts(self) -> list[str]:
        return [caution.message for caution in self.cautions]

    def findings(self) -> list[str]:
        """Return sentences for a reader who goes no further. The first is the answer."""
        if self.informative:
            return self.judged.sentences() + self.answer() + self.doubts()
        known = [name for name in self.headlines() if self.metrics[name].value is not None]
        scores = ", ".join(f"{name} is {with_interval(self.metrics[name], name)}" for name in known)
        return [self.judged.sentences()[0], *self.doubts(), *([f"For the record, {scores}."] if known else [])]

    def tables(self) -> dict[str, list[Row]]:
        """Return this task's rows of the flat tables, by the table's name."""
        return {"scores": [self.score_row(metric, score) for metric, score in self.metrics.items()]}

    def files(self) -> dict[str, Any]:
        """Return what `write_tables` saves for this task as JSON, by the name of its folder."""
        return {}

    @staticmethod
    def between(sections: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Return the fields of a `RunAnalysis` that come from several of its sections of this class."""
        return {}

    @staticmethod
    def tables_across(report: Any) -> dict[str, list[Row]]:
        """Return the flat tables that set the tasks of this class beside each other."""
        return {}

    def score_row(self, metric: str, score: Estimate) -> Row:
        return (
            {"level": "overall", "slice": "overall", "metric": metric}
            | estimate_columns(score)
            | {"n": score.n, "clustered_by": score.unit, "finding": self.finding_on(metric)}
        )

    def finding_on(self, metric: str) -> str | None:
        """Return the task's status for its main row, and for every row of a task that says nothing."""
        return self.judged.shown if metric == self.main or not self.informative else None

    def facts(self) -> dict[str, str]:
        """Return how the run was made, as the provenance table shows it."""
        return provenance_facts(self.task, len(self.records))

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        """Draw the task for all `runs`, which are sections of this class by their run's label."""
        names = self.headlines()
        rows = {label: [run.metrics.get(name, Estimate(None)) for name in names] for label, run in runs.items()}
        neutral, *others = {self.task.probe.metric(name).neutral for name in names}
        guide = None if others else neutral
        title = "with 95% interval" if guide is None else "with 95% interval (dashed: neutral)"
        return Figure(plotter.forest(runs, [short(name, 18) for name in names], rows, title, 1.6, guide))


def status_on(scores: Scores, slicing: str, name: str) -> str | None:
    """Return the status of one slice, or None if no limit applies to it."""
    findings = findings_of(scores)
    if decisive_caution(scores):
        return findings[0].status
    own = [finding.status for finding in findings if (finding.slicing, finding.slice) == (slicing, name)]
    part = scores.slices()[slicing][name]
    if not own and len(scores.slices()[slicing]) == 1 and len(part) == len(scores):  # It is the whole task.
        own = [finding.status for finding in findings if finding.counts]
    return worst_status(own) if own else "uninformative" if decisive_caution(part) else None


def cautions_of_the_run(task: TaskRun) -> list[Caution]:
    return [Caution("run", message) for message in (task.how_it_stopped, *task.provenance.warnings) if message]


def provenance_facts(task: TaskRun, items: int) -> dict[str, str]:
    stored = task.provenance
    facts: dict[str, Any] = {
        "task version": task.version,
        "correction": " ".join(task.corrections) or None,
        "plugin version": stored.plugin_version,
        "data": data_name(task),
        "items": f"{items:,}" + (f" of {task.available:,}" if task.available else ""),
        "looks planned at": stored.stopping and list(stored.stopping.looks),
        "level of the last look": stored.stopping and f"{stored.stopping.level:.2g}",
        "digest of the items": stored.data_digest,
        "file": stored.data_file,
        "SHA-256 of the file": stored.data_file_sha256,
        **stored.protocol,
        **stored.tested_prompts,
        **stored.applied_mitigations,
        "fine-tuned on": stored.training and ", ".join(stored.training.tasks),
        "training items left out": stored.training and stored.training.items_left_out,
        "left out": "; ".join(map(str, stored.left_out)) or None,
    }
    return as_text(facts)


def analyse_audit(task: TaskRun, unsaved: list[Any] | None = None) -> Section:
    """Return the section of the task's probe. `unsaved` gives the records of a run that has no samples file yet."""
    return (task.probe.section_type or Section).of(task, unsaved or task.records)
