"""A study's findings as a page, as flat tables and on the terminal."""

from collections import defaultdict
from pathlib import Path

from lm_eval_bias_tasks import __version__, terminal
from lm_eval_bias_tasks.data.items import TITLES
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.probes.stereotypes.metrics import headline
from lm_eval_bias_tasks.report.export import in_every_format
from lm_eval_bias_tasks.report.page import template_environment
from lm_eval_bias_tasks.report.rows import Row, estimate_columns
from lm_eval_bias_tasks.report.wording import flagged, with_interval

from .findings import OVERALL, Findings
from .layout import SECTIONS, tables_of

PAGE, TABLES = "report.html", "tables"


def write_study(findings: Findings, folder: Path) -> None:
    template = template_environment(Path(__file__).parent).get_template("study.html")
    names = {"SECTIONS": SECTIONS, "TITLES": TITLES, "OVERALL": OVERALL, "headline": headline}
    page = template.render(study=findings, tables=tables_of(findings), folder=folder, version=__version__, **names)
    for path, text in ({folder / PAGE: page} | in_every_format(flat_tables(findings), folder / TABLES)).items():
        write_atomically(path, text)


def flat_tables(findings: Findings) -> dict[str, list[Row]]:
    flat: dict[str, list[Row]] = defaultdict(list)
    for table in tables_of(findings):
        arm = table.arms[0]
        where = {
            "model": arm.model,
            "question": arm.question,
            "trained_on": arm.trained_on,
            "tested_on": table.tested_on,
        }
        for name, entries in [*table.rows.items(), *table.more.items()]:
            flat[table.section] += [
                where
                | {"variant": variant, "slice": name, "metric": entry.change.metric}
                | {"before": entry.change.before.value, "after": entry.change.after.value}
                | estimate_columns(entry.change.difference, "change_")
                | {"n": entry.n, "verdict": entry.verdict, "reason": entry.reason}
                | {"before_informative": not entry.flaws[0], "after_informative": not entry.flaws[1]}
                for variant, entry in entries.items()
            ]
    flat["held_out"] = [
        {"model": arm.model, "question": arm.question, "trained_on": arm.trained_on, "tested_on": tested}
        | {"variant": arm.variant, "seed": seed, "metric": headline(arm.question)}
        | estimate_columns(score)
        | {"n": score.n, "informative": not any(seed in (None, void) for void in outcome.uninformative_seeds)}
        for arm in findings.arms
        for tested, outcome in arm.outcomes.items()
        for seed, score in [(None, outcome.held_out), *outcome.by_seed.items()]
    ]
    return flat


def show_study(findings: Findings) -> None:
    for model in dict.fromkeys(arm.model for arm in findings.arms):
        rows = []
        for arm in (arm for arm in findings.arms if arm.model == model):
            for tested, overall in arm.verdicts.items():
                found, metric = overall.change, overall.change.metric
                before = flagged(found.before.value, metric, overall.flaws[0])
                scores = f"{metric} {before} to {flagged(found.after.value, metric, overall.flaws[1])}"
                where = [arm.question, arm.trained_on, tested, arm.variant]
                rows.append([*where, scores, with_interval(found.difference, metric, True), overall.verdict])
        terminal.say(f"\n{model}", "bold")
        terminal.table(["question", "trained on", "tested on", "variant", "score", "change (95%)", "verdict"], rows)
    terminal.say()
