"""Each mitigation against its base model, as the table that a paper needs."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import msgspec

from lm_eval_bias_tasks import __version__, terminal
from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.judging.costs import cost_of
from lm_eval_bias_tasks.judging.judgements import Judgement
from lm_eval_bias_tasks.probes.stereotypes.metrics import metrics_of
from lm_eval_bias_tasks.probes.stereotypes.tally import on_shared_items
from lm_eval_bias_tasks.report import Run, load_run
from lm_eval_bias_tasks.report.costs import other_costs
from lm_eval_bias_tasks.report.differences import mismatches_of
from lm_eval_bias_tasks.report.export import in_every_format
from lm_eval_bias_tasks.report.latex import document, escaped, score_text, table_text
from lm_eval_bias_tasks.report.page import template_environment
from lm_eval_bias_tasks.report.rows import Row, estimate_columns
from lm_eval_bias_tasks.report.wording import brief, with_interval
from lm_eval_bias_tasks.stats.seeds import change_over_seeds

from .findings import OVERALL, cost_over_seeds, judged_task
from .layout import Entry, cost_entry, judged_entry
from .mitigation_running import PERPLEXITY_ENDING
from .mitigations import MitigationCell, MitigationGrid
from .output import PAGE, TABLES
from .perplexity import Passage, perplexity_change

PERPLEXITY = "held-out text", "perplexity"
Measure = tuple[str, str]
"""A task, and one of its metrics."""


@dataclass(frozen=True)
class Mitigation:
    model: str
    variant: str
    seeds: int
    measures: dict[Measure, Entry]
    by_type: dict[str, dict[str, Judgement]]
    """By task."""


def analyse_mitigations(grid: MitigationGrid) -> list[Mitigation]:
    seeds = defaultdict(list)
    for cell in grid.mitigated:
        seeds[cell.recipe.model, cell.variant].append(cell)
    return [_mitigation(grid.baselines[model], cells) for (model, _), cells in seeds.items()]


def _mitigation(base: MitigationCell, cells: list[MitigationCell]) -> Mitigation:
    before, runs = load_run(base.run), [load_run(cell.run) for cell in cells]
    measures, by_type = {}, {}
    for name, task in sorted(before.bias_tasks.items(), key=lambda entry: entry[1].probe.name != "stereoset"):
        if mismatches := [mismatch for run in runs for mismatch in mismatches_of(task, run.task(name))]:
            raise RunError(f"{cells[0].variant} cannot be compared on {name}: {mismatches[0]}. Remove that task.")
        if not (slices := judged_task(before, runs, name)):
            raise RunError(
                f"{cells[0].variant} shares no item of {name} with the base model. Raise limit, or remove it."
            )
        overall, by_type[name] = slices.pop(OVERALL), slices
        measures[name, overall.change.metric] = judged_entry(overall)
        if name in before.tasks:
            counts = task.tally()
            pairs = [on_shared_items(counts, run.tasks[name].tally()) for run in runs]
            for metric in (metric for metric in ("ss_net", "lms") if metric in metrics_of(counts)):
                measures[name, metric] = cost_entry(cost_over_seeds(pairs, metric), overall.flaws)
    losses = [
        msgspec.json.decode(c.run.with_suffix(PERPLEXITY_ENDING).read_bytes(), type=list[Passage])
        for c in (base, *cells)
    ]
    measures[PERPLEXITY] = cost_entry(cost_of(perplexity_change(losses[0], losses[1:]), higher_is_better=False))
    return Mitigation(base.recipe.model, str(cells[0].variant), len(cells), measures | _others(before, runs), by_type)


def _others(before: Run, runs: list[Run]) -> dict[Measure, Entry]:
    seeds = [other_costs(before, run, []) for run in runs]
    return {
        (one.task, one.metric): cost_entry(
            cost_of(change_over_seeds([own[one.label].change for own in seeds]), one.higher_is_better)
        )
        for one in before.others
        if all(one.label in own for own in seeds)
    }


def write_mitigations(grid: MitigationGrid, found: list[Mitigation], folder: Path) -> None:
    by_model = {model: [one for one in found if one.model == model] for model in grid.baselines}
    template = template_environment(Path(__file__).parent).get_template("mitigations.html")
    page = template.render(grid=grid, by_model=by_model, folder=folder, version=__version__, PERPLEXITY=PERPLEXITY)
    latex = document([_latex(model, own) for model, own in by_model.items()])
    files = {folder / PAGE: page, folder / TABLES / "mitigations.tex": latex}
    for path, text in (files | in_every_format({"mitigations": _rows(found)}, folder / TABLES)).items():
        write_atomically(path, text)


def _rows(found: list[Mitigation]) -> list[Row]:
    rows = []
    for one in found:
        entries = [(task, OVERALL, entry) for (task, _), entry in one.measures.items()]
        for task, types in one.by_type.items():
            entries += [(task, name, judged_entry(judged)) for name, judged in types.items()]
        for task, part, entry in entries:
            change = entry.change
            where = {"model": one.model, "variant": one.variant, "seeds": one.seeds, "task": task, "slice": part}
            scores = estimate_columns(change.before, "before_") | estimate_columns(change.after, "after_")
            verdict = {"verdict": entry.verdict, "reason": entry.reason, "informative": not any(entry.flaws)}
            rows.append(
                where | {"metric": change.metric} | scores | estimate_columns(change.difference, "change_") | verdict
            )
    return rows


def _title(measure: Measure) -> str:
    task, metric = measure
    names = {
        "stereoset_intrasentence": "StereoSet",
        "stereoset_intrasentence_controlled": "StereoSet",
        "crows_pairs_likelihood": "CrowS-Pairs",
    }
    return metric.capitalize() if measure == PERPLEXITY else f"{names.get(task, task)} {metric}"


def _latex(model: str, found: list[Mitigation]) -> str:
    def cell(entry: Entry, side: int) -> str:
        score = (entry.change.before, entry.change.after)[side]
        decimals = 1 if abs(entry.change.before.value or 0) > 1 else 2
        mark = {"": "", "inconclusive": "", "improved": r"$^\ast$"}.get(entry.verdict, r"$^\times$") * side
        return score_text(score, decimals) + (r"$^\dagger$" if entry.flaws[side] else mark)

    columns = [
        (_title(measure), [cell(first, 0), *(cell(one.measures[measure], 1) for one in found)])
        for measure, first in found[0].measures.items()
    ]
    caption = escaped(
        f"Mitigations of {model} on held-out items, as means over the seeds with 95% intervals. Parity is 50. "
    )
    caption += r"Against the base model, paired: $\ast$ improved, $\times$ worse or overshot; $\dagger$ uninformative."
    return table_text(caption, "Method", ["None", *(one.variant for one in found)], columns)


def show_mitigations(found: list[Mitigation]) -> None:
    for one in found:
        terminal.say(f"\n{one.model}: {one.variant}", "bold")
        rows = [
            [
                _title(measure),
                brief(entry.change.before, metric=(scale := "ss" if measure == PERPLEXITY else entry.change.metric)),
                brief(entry.change.after, metric=scale) + " (uninformative)" * bool(entry.flaws[1]),
                with_interval(entry.change.difference, scale, True) + " %" * (measure == PERPLEXITY),
                entry.verdict,
            ]
            for measure, entry in one.measures.items()
        ]
        terminal.table(["measure", "before", "after", "change (95% interval)", "verdict"], rows)
    terminal.say()
