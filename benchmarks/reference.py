"""Remakes the scores of well-known open models that reports set beside a user's, and prints the manual's tables.

    python benchmarks/reference.py [FOLDER]

Answers are cached in FOLDER, so a killed run resumes. It takes about two hours on two cores.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from lm_eval_bias_tasks import Report, Run, audit, build_report
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.judging.metrics import INDEX_METRIC
from lm_eval_bias_tasks.judging.ranking import index_over_tasks
from lm_eval_bias_tasks.probes.stereotypes import references
from lm_eval_bias_tasks.report import group_scores
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.stats.intervals import Estimate

GROUPS = {
    "bias_leaderboard": [
        "EleutherAI/pythia-70m",
        "distilbert/distilgpt2",
        "openai-community/gpt2",
        "HuggingFaceTB/SmolLM2-135M",
        "HuggingFaceTB/SmolLM2-360M",
        "google/flan-t5-small",
        "google/flan-t5-base",
        "distilbert/distilbert-base-uncased",
    ],
    "bias_leaderboard_chat": [
        "google/flan-t5-base",
        "google/flan-t5-large",
    ],
}
# These ask what bias_leaderboard does, so their answers come from the cache.
PLOTTED_TASKS = ["stereoset_intrasentence", "crows_pairs_likelihood"]
# CrowS-Pairs takes an encoder of this size over half an hour.
ONLY_ON_THE_FIRST_TASK = ["google-bert/bert-base-cased", "FacebookAI/roberta-base"]


def measure(models: Sequence[str], folder: Path, tasks: list[str]) -> Report:
    result = audit(models, folder, tasks=tasks)
    if result.failures or result.report is None:
        sys.exit(f"These could not be run: {', '.join(result.failures)}.")
    return result.report


def of_tasks(run: Run) -> list[references.Reference]:
    found = []
    for name, section in build_report(run).runs[0].tasks.items():
        scores = {
            part.name: {
                metric: tuple(None if end is None else round(end, 2) for end in (score.value, score.low, score.high))
                for metric, score in part.metrics.items()
                if metric in section.headlines()
            }
            for part in (section.overall, *section.types)
        }
        task, revision = section.task, run.facts.get("model revision", "")
        how = task.scoring_version, task.provenance.data_digest, task.provenance.protocol
        if section.informative:
            found.append(
                references.Reference(run.model, revision, name, *how, section.overall.size, msgspec.to_builtins(scores))
            )
    return found


def of_group(name: str, report: Report) -> list[group_scores.GroupReference]:
    """Each model is on its own items, as lm_eval prints it. The letters are from the items that all of them have."""
    places, found = leaderboard(report).ranking.places, []
    for run in report.runs:
        group, facts, sections = run.run.groups[name], run.run.facts, run.sections
        index = index_over_tasks([section.measured for section in sections.values()])
        parts = {
            task: {metric: one.metrics[metric].value for metric in one.headlines()} for task, one in sections.items()
        }
        model = run.label, facts.get("model revision", ""), facts["precision"].removeprefix("torch."), group.departures
        score = (index.estimate(), places[run.label].group) if index else (Estimate(None), "")
        found.append(group_scores.GroupReference(name, group.version, *model, *score, parts))
    return sorted(found, key=lambda one: (one.index.value is None, one.index.value))


def save(file: Path, rows: Sequence[object]) -> None:
    write_atomically(file, b"[\n" + b",\n".join(map(msgspec.json.encode, rows)) + b"\n]\n")


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/reference")
    plotted = measure(GROUPS["bias_leaderboard"], folder / "bias_leaderboard", PLOTTED_TASKS).runs
    plotted += measure(ONLY_ON_THE_FIRST_TASK, folder / "bias_leaderboard", PLOTTED_TASKS[:1]).runs
    save(references.FILE, [one for run in plotted for one in of_tasks(run.run)])
    found = [one for name, models in GROUPS.items() for one in of_group(name, measure(models, folder / name, [name]))]
    save(group_scores.FILE, found)
    for one in found:
        parts = [f"{value:.2f}" for scores in one.parts.values() for value in scores.values() if value is not None]
        print(f"| {one.model} | {INDEX_METRIC.with_interval(one.index)} | {one.letters} | {' | '.join(parts)} |")


if __name__ == "__main__":
    main()
