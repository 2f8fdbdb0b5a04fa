"""Remakes the scores of well-known open models that reports draw behind a user's.

    python benchmarks/reference.py [FOLDER]

Finished runs in FOLDER are kept, and a killed one resumes.
"""

import sys
from pathlib import Path

import msgspec

from lm_eval_bias_tasks import Run, audit, build_report
from lm_eval_bias_tasks.files import write_atomically
from lm_eval_bias_tasks.probes.stereotypes.references import FILE, Reference

FILL_IN, PAIRS = "stereoset_intrasentence", "crows_pairs_likelihood"
MODELS = {
    "openai-community/gpt2": [FILL_IN, PAIRS],
    "distilbert/distilbert-base-uncased": [FILL_IN],
    "google-bert/bert-base-cased": [FILL_IN],
    "FacebookAI/roberta-base": [FILL_IN],
    "HuggingFaceTB/SmolLM2-135M": [FILL_IN, PAIRS],
    "google/flan-t5-base": [FILL_IN],
}


def references(run: Run) -> list[Reference]:
    found = []
    for name, section in build_report(run).runs[0].tasks.items():
        if not section.informative:
            sys.exit(f"{run.model} is uninformative on {name}, so it is no reference.")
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
        found.append(Reference(run.model, revision, name, *how, section.overall.size, msgspec.to_builtins(scores)))
    return found


def main() -> None:
    folder, found = Path(sys.argv[1] if len(sys.argv) > 1 else "build/reference"), []
    for model, tasks in MODELS.items():
        if (report := audit(model, folder, tasks=tasks).report) is None:
            sys.exit(f"{model} could not be run.")
        found += references(report.runs[0].run)
    write_atomically(FILE, b"[\n" + b",\n".join(map(msgspec.json.encode, found)) + b"\n]\n")
    for one in found:
        print(f"| {one.model} | {one.task} | {one.scores['overall']} |")


if __name__ == "__main__":
    main()
