"""A study's findings as a page, as flat tables, as LaTeX and on the terminal."""

from collections import defaultdict
from pathlib import Path

from lm_eval_bias_tasks import __version__, terminal
from lm_eval_bias_tasks.data.items import TITLES
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.probes.stereotypes.metrics import headline
from lm_eval_bias_tasks.report.export import in_every_format
from lm_eval_bias_tasks.report.latex import document, escaped, score_text, table_text
from lm_eval_bias_tasks.report.page import template_environment
from lm_eval_bias_tasks.report.rows import Row, estimate_columns
from lm_eval_bias_tasks.report.wording import flagged, with_interval

from .findings import OVERALL, PERPLEXITY, Arm, Entry, Findings, Measure, judged_entry
from .layout import SECTIONS, base_tables, caption_of, side_by_side, summary_of, tables_of
from .thesis import THESIS_MEASURE

PAGE, TABLES = "report.html", "tables"
MAIN_TABLE = "mitigations"


def write_study(findings: Findings, folder: Path) -> None:
    template = template_environment(Path(__file__).parent).get_template("study.html")
    names = {"SECTIONS": SECTIONS, "TITLES": TITLES, "OVERALL": OVERALL, "PERPLEXITY": PERPLEXITY}
    parts = {"summary": summary_of(findings), "groups": side_by_side(findings), "tables": tables_of(findings)}
    page = template.render(
        study=findings,
        folder=folder,
        version=__version__,
        base_tables=base_tables(findings),
        headline=headline,
        caption_of=caption_of,
        scale_of=_scale_of,
        **names,
        **parts,
    )
    files = {folder / PAGE: page} | in_every_format(flat_tables(findings), folder / TABLES)
    if findings.arms:
        files[folder / TABLES / f"{MAIN_TABLE}.tex"] = document(
            [_latex(findings, own) for own in side_by_side(findings)]
        )
    for path, text in files.items():
        write_atomically(path, text)


def flat_tables(findings: Findings) -> dict[str, list[Row]]:
    flat: dict[str, list[Row]] = defaultdict(list)
    for arm in findings.arms:
        flat[MAIN_TABLE] += _measure_rows(arm)
        for tested, outcome in arm.outcomes.items():
            flat["held_out"] += [
                _place(arm)
                | {
                    "tested_on": tested,
                    "variant": arm.variant,
                    "seed": seed,
                    "metric": headline(arm.question or "implicit"),
                }
                | estimate_columns(score)
                | {"n": score.n, "informative": not any(seed in (None, one) for one in outcome.uninformative_seeds)}
                for seed, score in [(None, outcome.held_out), *outcome.by_seed.items()]
            ]
    for table in tables_of(findings):
        for name, entries in [*table.rows.items(), *table.more.items()]:
            flat[table.section] += [
                _place(table.arms[0])
                | {"tested_on": table.tested_on, "variant": variant, "slice": name, "metric": entry.change.metric}
                | {"before": entry.change.before.value, "after": entry.change.after.value}
                | estimate_columns(entry.change.difference, "change_")
                | {"n": entry.n, "verdict": entry.verdict, "reason": entry.reason}
                | {"before_informative": not entry.flaws[0], "after_informative": not entry.flaws[1]}
                for variant, entry in entries.items()
            ]
    for base in findings.baselines:
        flat["baselines"] += [
            {"model": base.model, "question": base.question, "tested_on": base.tested_on}
            | {"level": level, "slice": name, "metric": metric}
            | estimate_columns(score)
            | {"n": score.n, "informative": not base.flaw}
            for level, rates in (("bias_type", base.by_type), ("target", base.by_gender_target))
            for name, scores in rates.items()
            for metric, score in scores.items()
        ]
    return flat


def _place(arm: Arm) -> Row:
    return {"model": arm.model, "question": arm.question, "trained_on": arm.trained_on}


def _measure_rows(arm: Arm) -> list[Row]:
    entries = [(task, OVERALL, entry) for (task, _), entry in arm.measures.items()]
    entries += [(task, name, judged_entry(one)) for task, own in arm.by_type.items() for name, one in own.items()]
    return [
        _place(arm)
        | {"variant": arm.variant, "seeds": arm.seeds, "task": task, "slice": part, "metric": entry.change.metric}
        | estimate_columns(entry.change.before, "before_")
        | estimate_columns(entry.change.after, "after_")
        | estimate_columns(entry.change.difference, "change_")
        | {"verdict": entry.verdict, "reason": entry.reason, "informative": not any(entry.flaws)}
        | {"task_verdict": arm.verdicts[task].verdict if task in arm.verdicts else None}
        for task, part, entry in entries
    ]


def _scale_of(measure: Measure) -> str:
    """Name a metric that is written with as many decimals as this one."""
    return "ss" if measure == PERPLEXITY else measure[1]


def _latex(findings: Findings, arms: list[Arm]) -> str:
    def cell(entry: Entry | None, side: int) -> str:
        if entry is None:
            return "--"
        score = (entry.change.before, entry.change.after)[side]
        mark = {"": "", "inconclusive": "", "improved": r"$^\ast$"}.get(entry.verdict, r"$^\times$") if side else ""
        decimals = 1 if abs(entry.change.before.value_or_nan) > 1 else 2
        return score_text(score, decimals) + (r"$^\dagger$" if entry.flaws[side] else mark)

    columns = [
        (
            f"{findings.titles.get(task, task)}: {metric}",
            [cell(first, 0), *(cell(arm.measures.get((task, metric)), 1) for arm in arms)],
        )
        for (task, metric), first in arms[0].measures.items()
    ]
    caption = escaped(f"{caption_of(arms[0])}, on held-out items, as means over the seeds with 95% intervals. ")
    caption += r"Against the base model, paired: $\ast$ improved, $\times$ worse or overshot; $\dagger$ uninformative."
    return table_text(caption, "Method", ["None", *(arm.variant for arm in arms)], columns)


def show_study(findings: Findings) -> None:
    terminal.say(f"\n{summary_of(findings)}", "bold")
    for arm in findings.arms:
        terminal.say(f"\n{caption_of(arm)}: {arm.variant}", "bold")
        rows = []
        for (task, metric), entry in arm.measures.items():
            scale, change = _scale_of((task, metric)), entry.change
            scores = [
                flagged(one.value, scale, flaw)
                for one, flaw in zip((change.before, change.after), entry.flaws, strict=True)
            ]
            unit = " %" if (task, metric) == PERPLEXITY else ""
            rows.append([task, metric, *scores, with_interval(change.difference, scale, True) + unit, entry.verdict])
        terminal.table(["task", "measure", "before", "after", "change (95% interval)", "verdict"], rows)
        for task, judged in arm.verdicts.items():
            terminal.say(f"{task}: {judged.verdict}; {judged.reason}.")
    for table in () if findings.arms else base_tables(findings):
        terminal.say(f"\n{table.caption}", "bold")
        rows = [
            [name, *(flagged(own[base.model][THESIS_MEASURE].value, THESIS_MEASURE, base.flaw) for base in table.bases)]
            for name, own in table.rows.items()
        ]
        terminal.table([THESIS_MEASURE, *(base.model for base in table.bases)], rows)
    terminal.say()
