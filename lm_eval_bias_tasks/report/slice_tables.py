"""Each task as the models share it: on the same items, by slice, and with the seeds of one model pooled."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from lm_eval_bias_tasks.judging.assessment import decisive_caution
from lm_eval_bias_tasks.judging.findings import WORST_FIRST
from lm_eval_bias_tasks.judging.index import index_on_a_part
from lm_eval_bias_tasks.judging.metrics import Metric
from lm_eval_bias_tasks.judging.ranking import SharedTask
from lm_eval_bias_tasks.judging.scores import Scores
from lm_eval_bias_tasks.judging.seeds import OVERALL
from lm_eval_bias_tasks.report.analysis import Report, RunAnalysis
from lm_eval_bias_tasks.report.runs import TaskRun
from lm_eval_bias_tasks.report.section import Section, status_on
from lm_eval_bias_tasks.report.verdict import overall_status
from lm_eval_bias_tasks.stats.intervals import UNBOUNDED, Estimate
from lm_eval_bias_tasks.stats.seeds import mean_over_seeds

Members = dict[str, list[RunAnalysis]]
"""Each model's runs, by its label."""


class Shown(NamedTuple):
    """A score, with the status of the task or slice that it is of."""

    score: Estimate
    status: str | None


@dataclass(frozen=True, eq=False)
class SliceTable:
    """Models by slice, on one task."""

    name: str
    members: Members
    ids: frozenset[str]
    """The items that all of them have."""

    def sections(self, model: str) -> list[Section]:
        return [run.sections[self.name] for run in self.members[model]]

    @property
    def section(self) -> Section:
        return self.sections(next(iter(self.members)))[0]

    @property
    def task(self) -> TaskRun:
        return self.section.task

    @property
    def title(self) -> str:
        return next(iter(self.members.values()))[0].verdicts[self.name].title

    @property
    def metric(self) -> Metric:
        return self.task.probe.metric(self.section.main)

    @property
    def is_cut(self) -> bool:
        """Whether some run has more items than those that all share."""
        return any(one.measured.items > len(self.ids) for model in self.members for one in self.sections(model))

    @cached_property
    def shared(self) -> dict[str, list[Scores]]:
        def cut(section: Section) -> Scores:
            is_whole = section.measured.items == len(self.ids)
            return section.measured if is_whole else section.task.scores(only=self.ids)

        return {model: list(map(cut, self.sections(model))) for model in self.members}

    def to_rank(self) -> SharedTask:
        """Baselines take no rank."""
        real = [model for model, runs in self.members.items() if not runs[0].is_baseline]
        own = {model: [section.measured for section in self.sections(model)] for model in real}
        return SharedTask(self.title, own, {model: self.shared[model] for model in real})

    @property
    def slices(self) -> list[str]:
        """The names in its first slicing."""
        scores = next(iter(self.shared.values()))[0]
        return list(scores.slices()[scores.slicings[0]]) if scores.slicings else []

    def status(self, model: str) -> str:
        """It is that of the whole run, as `check` gives it."""
        return overall_status([section.judged for section in self.sections(model)])

    def is_uninformative(self, model: str) -> bool:
        return any(decisive_caution(section.measured) for section in self.sections(model))

    def score(self, model: str, metric: str) -> Estimate:
        seeds = [one.estimate(metric) if metric in one.names() else Estimate(None) for one in self.shared[model]]
        return mean_over_seeds(seeds, self.task.probe.metric(metric).scale)

    def index(self, model: str) -> Estimate:
        indices = map(index_on_a_part, [section.measured for section in self.sections(model)], self.shared[model])
        return mean_over_seeds([index.estimate() if index else Estimate(None) for index in indices], (0, UNBOUNDED[1]))

    def cells(self, model: str) -> dict[str, Shown]:
        """Return the main score overall, and then on each of the `slices`."""
        main, seeds = self.section.main, self.shared[model]
        cells = {OVERALL: Shown(self.score(model, main), self.status(model))}
        for name in self.slices:
            slicing = seeds[0].slicings[0]
            if not all(name in scores.slices()[slicing] for scores in seeds):
                cells[name] = Shown(Estimate(None), None)
                continue
            scores = [one.slices()[slicing][name].estimate(main) for one in seeds]
            statuses = (
                [self.status(model)]
                if self.is_uninformative(model)
                else [status_on(one, slicing, name) for one in seeds]
            )
            worst = next((status for status in WORST_FIRST if status in statuses), None)
            cells[name] = Shown(mean_over_seeds(scores, self.metric.scale), worst)
        return cells


def models_of(report: Report) -> Members:
    """Return the runs by the label that they were given. Those with one label are seeds of one model."""
    models = defaultdict(list)
    for run in report.runs:
        models[run.pooled_as or run.label].append(run)
    return dict(models)


def slice_tables(report: Report) -> list[SliceTable]:
    """Return a table for each task, or several if its runs differ in data, scoring or bias types, or share no item."""
    models, names = models_of(report), [*report.by_task(), *report.by_audit()]
    tables = [SliceTable(name, members, frozenset(ids)) for name in names for _, ids, members in _groups(name, models)]
    return sorted(tables, key=lambda table: (not table.section.measured.biases(), -len(table.members)))


def _groups(task: str, models: Members) -> list[tuple[object, set[str], Members]]:
    """The largest runs come first, and one that cannot be ranked never costs the others any items."""
    entries = []
    for label, runs in models.items():
        if all(task in run.sections for run in runs):
            sections = [run.sections[task] for run in runs]
            made = sections[0].task.provenance
            kind = sections[0].task.scoring_version, made.data_digest, made.protocol.get("scoring"), made.bias_types
            is_aside = runs[0].is_baseline or not all(section.says_something for section in sections)
            if ids := set.intersection(*(set(section.measured.ids) for section in sections)):
                entries.append((is_aside, -len(ids), label, kind, ids))
    groups: list[tuple[object, set[str], Members]] = []
    for is_aside, _, label, kind, ids in sorted(entries, key=lambda entry: entry[:3]):
        fitting = (one for one in groups if one[0] == kind and (one[1] <= ids if is_aside else one[1] & ids))
        if not (group := next(fitting, None)):
            groups.append(group := (kind, ids, {}))
        group[1].intersection_update(ids)
        group[2][label] = models[label]
    return groups
