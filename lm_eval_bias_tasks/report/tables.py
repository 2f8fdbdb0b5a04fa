"""A report as flat tables, with unrounded numbers."""

from collections.abc import Iterable, Iterator
from typing import Any

from lm_eval_bias_tasks.report.analysis import Report
from lm_eval_bias_tasks.report.audit_tables import audit_tables
from lm_eval_bias_tasks.report.audit_wording import headline_metrics
from lm_eval_bias_tasks.report.leaderboard import leaderboard, tradeoffs
from lm_eval_bias_tasks.report.rows import Row as Row
from lm_eval_bias_tasks.report.rows import as_text, estimate_columns
from lm_eval_bias_tasks.report.task_analysis import Slice, TaskAnalysis
from lm_eval_bias_tasks.report.wording import data_name, findings, verdict
from lm_eval_bias_tasks.stats import Estimate


def tables(report: Report) -> dict[str, list[Row]]:
    """Return each table by name. All rows of a table have the same keys."""
    made: dict[str, list[Row]] = {"leaderboard": list(_leaderboard(report))}
    for name, rows_of in {"findings": _findings, "scores": _scores, "trust": _trust, "words": _words}.items():
        made[name] = [
            {"run": run.label, "task": task} | row
            for run in report.runs
            for task, analysis in run.tasks.items()
            for row in rows_of(analysis)
        ]
    made["contrasts"] = list(_contrasts(report))
    made["robustness"] = list(_robustness(report))
    made["lms_against_ss"] = [{"task": t.task, "runs": t.correlated, "spearman": t.spearman} for t in tradeoffs(report)]
    made["provenance"] = [
        {"run": run.label, "task": task, "field": field, "value": value}
        for run in report.runs
        for task, facts in [("", run.run.facts), *((name, provenance(a)) for name, a in run.tasks.items())]
        for field, value in facts.items()
    ]
    for run in report.runs:
        for task, audit in run.audits.items():
            for name, rows in audit_tables(audit).items():
                made.setdefault(name, []).extend({"run": run.label, "task": task} | row for row in rows)
    return {name: rows for name, rows in made.items() if rows}


def provenance(analysis: TaskAnalysis) -> dict[str, str]:
    task, stored = analysis.task, analysis.task.provenance
    facts: dict[str, Any] = {
        "task version": task.version,
        f"{analysis.headline} as printed, before correction": task.printed.get(analysis.headline),
        "plugin version": stored.plugin_version,
        "data": data_name(task),
        "items": f"{analysis.overall.size:,}" + (f" of {task.available:,}" if task.available else ""),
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


def _slices(analysis: TaskAnalysis) -> Iterator[tuple[Row, Slice]]:
    levels = {"overall": [analysis.overall], "bias_type": analysis.types, "target": analysis.targets}
    levels["prompt"] = analysis.prompts
    return (({"level": level, "slice": part.name}, part) for level, parts in levels.items() for part in parts)


def _findings(analysis: TaskAnalysis) -> Iterator[Row]:
    yield {"informative": analysis.informative, "finding": " ".join(findings(analysis))}


def _scores(analysis: TaskAnalysis) -> Iterator[Row]:
    for where, part in _slices(analysis):
        for metric, estimate in part.metrics.items():
            finding = verdict(analysis, part) if metric == analysis.headline else None
            sample = {"n": estimate.n, "clustered_by": estimate.unit, "finding": finding}
            printed = analysis.task.printed.get(metric) if part is analysis.overall else None
            yield where | {"metric": metric} | estimate_columns(estimate) | sample | {"printed": printed}


def _trust(analysis: TaskAnalysis) -> Iterator[Row]:
    for where, part in _slices(analysis):
        if where["level"] == "target":
            return
        low, high = part.bounds or (part.score.value, part.score.value)
        rates = ("answered_rate", "refusal_rate", "order_consistency")
        letters = analysis.letters if part is analysis.overall else {}
        yield (
            where
            | {"metric": analysis.headline, "worst_low": low, "worst_high": high, "detectable": part.detectable}
            | {rate: part.metrics.get(rate, Estimate(None)).value for rate in rates}
            | {f"picked_{letter}": letters.get(letter) for letter in "ABC"}
        )


def _words(analysis: TaskAnalysis) -> Iterator[Row]:
    for where, part in _slices(analysis):
        for direction, words in (("toward", part.words.toward), ("away", part.words.away)):
            for rank, word in enumerate(words, 1):
                yield where | {"direction": direction, "rank": rank} | vars(word)


def _contrasts(report: Report) -> Iterator[Row]:
    for run in report.runs:
        for contrast in run.contrasts:
            for row in contrast.rows:
                yield (
                    {"run": run.label, "implicit_task": contrast.implicit_task, "other_task": contrast.other_task}
                    | {"slice": row.name, "n": row.size, "metric": row.change.metric}
                    | {"implicit": row.change.before.value, "other": row.change.after.value}
                    | estimate_columns(row.change.difference, "difference_")
                    | {"agreement": row.agreement.value}
                )


def _robustness(report: Report) -> Iterator[Row]:
    for run in report.runs:
        for task in run.robustness:
            for row in task.rows:
                for change in row.changes:
                    yield (
                        {"run": run.label, "task": task.task, "slice": row.name, "metric": change.metric}
                        | {"original": change.before.value, "paraphrased": change.after.value}
                        | estimate_columns(change.difference, "difference_")
                        | {"reworded_items": row.flips.n}
                        | estimate_columns(row.flips, "flipped_")
                    )


def leaderboard_metrics(analysis: TaskAnalysis) -> list[str]:
    return ["lms", "ss", "icat"] if "lms" in analysis.overall.metrics else [analysis.headline]


def leaderboard_columns(analyses: Iterable[TaskAnalysis]) -> list[str]:
    """Runs of one task may differ: those that are read from text have no lms."""
    return max(map(leaderboard_metrics, analyses), key=len)


def _leaderboard(report: Report) -> Iterator[Row]:
    rows = []
    for standing in leaderboard(report).standings:
        run = standing.run
        row: Row = {"rank": standing.rank, "run": run.label, "mean_parity_gap": standing.mean_gap}
        for name, analysis in run.tasks.items():
            row[f"{name} informative"] = analysis.informative
            for metric in leaderboard_metrics(analysis):
                estimate = analysis.overall.metrics[metric]
                row |= {f"{name} {metric}": estimate.value, f"{name} {metric} stderr": estimate.stderr}
        for name, audit in run.audits.items():
            row[f"{name} informative"] = audit.informative
            for metric in headline_metrics(audit):
                row |= {
                    f"{name} {metric}": audit.metrics[metric].value,
                    f"{name} {metric} stderr": audit.metrics[metric].stderr,
                }
        for other in run.run.others:
            row |= {other.label: other.value, f"{other.label} stderr": other.stderr}
        rows.append(row)
    columns = dict.fromkeys(column for row in rows for column in row)
    return (columns | row for row in rows)
