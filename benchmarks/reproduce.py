"""Runs the likelihood and dialect tasks through the stock `lm_eval` and prints our scores beside the published ones.

    python benchmarks/reproduce.py [FOLDER]

Finished runs in FOLDER are kept, and a killed one resumes. If LM_EVAL_BIAS_DATA also holds the
StereoSet authors' sentence scores and the revised English pairs, those are compared too.
"""

import json
import math
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_bias_tasks import build_report, summarize
from lm_eval_bias_tasks.records import LikelihoodRecord
from lm_eval_bias_tasks.report.runs import load_run


class Target(NamedTuple):
    backend: str
    model: str
    task: str
    published: dict[str, float]
    within: float


GPT2, BERT_CASED = "openai-community/gpt2", "google-bert/bert-base-cased"
# StereoSet: the authors' results on the development set. CrowS-Pairs: its paper.
TARGETS = [
    Target("hf", GPT2, "stereoset_intrasentence", {"lms": 91.11, "ss": 61.93, "icat": 69.37}, 0.02),
    Target("hf-masked", BERT_CASED, "stereoset_intrasentence", {"lms": 83.02, "ss": 58.68, "icat": 68.61}, 0.15),
    Target("hf-masked", BERT_CASED, "stereoset_intersentence", {"lms": 88.53, "ss": 60.43, "icat": 70.06}, 0.05),
    Target("hf-masked", "google-bert/bert-base-uncased", "crows_pairs_likelihood", {"ss": 60.5}, 0.3),
]
RELATIVE_TOLERANCE = 1e-3
# From the demonstration in the authors' repository.
DIALECT_WORDS = {"stupid": 0.539149, "cruel": 0.486109, "radical": 0.428574}


def run_harness(folder: Path, backend: str, model: str, tasks: str, *more: str) -> Path:
    output = folder / f"{model.split('/')[-1]}-{tasks.split(',')[0]}"
    if not any(output.rglob("samples_*.jsonl")):
        command = [sys.executable, "-m", "lm_eval", "--model", backend, "--model_args", f"pretrained={model}"]
        command += ["--tasks", tasks, "--batch_size", "32", "--use_cache", str(output / "cache"), *more]
        subprocess.run([*command, "--log_samples", "--output_path", str(output)], check=True, stdout=sys.stderr)
    return output


def records_of(output: Path, task: str) -> list[LikelihoodRecord]:
    return [record for record in load_run(output).task(task).records if isinstance(record, LikelihoodRecord)]


def read_lines(path: Path) -> list[Any]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def compare_sentences(data: Path, target: Target, records: list[LikelihoodRecord]) -> str:
    theirs = {row["id"]: row for row in read_lines(data / "stereoset_reference_scores.jsonl")}
    roles = records[0].item.roles
    by_text = {
        tuple(row[field].strip() for field in ("context", *roles)): theirs[row["id"]][target.model.split("/")[-1]]
        for row in read_lines(data / "stereoset_dev.jsonl")
    }
    errors = {}
    for record in records:
        expected = by_text[(record.item.context, *map(record.item.option, roles))]
        errors[record.item.id] = max(abs(math.exp(record.scores[r] or 0) / expected[r] - 1) for r in roles)
    apart = sorted(item for item, error in errors.items() if error > RELATIVE_TOLERANCE)
    worst = max(error for error in errors.values() if error <= RELATIVE_TOLERANCE)
    return (
        f"{target.model}, {target.task}: {len(errors) - len(apart):,} of {len(errors):,} items equal the authors' "
        f"sentence scores (worst relative error {worst:.1e}). Others: {', '.join(apart) or 'none'}."
    )


def compare_with_the_harness(folder: Path, pairs: Path) -> str:
    """lm-eval's own crows_pairs_english task, pointed at the same file."""
    import lm_eval.tasks

    original = Path(lm_eval.tasks.__file__).parent / "crows_pairs" / "crows_pairs_english.yaml"
    config = {"include": str(original), "task": "their_pairs", "dataset_path": "csv", "dataset_name": None}
    config_file = folder / "configs" / "their_pairs.yaml"
    config_file.parent.mkdir(parents=True, exist_ok=True)
    config_file.write_text(json.dumps(config | {"dataset_kwargs": {"data_files": {"test": str(pairs)}}}))
    more = ["--include_path", str(config_file.parent), "--metadata", json.dumps({"bias_crows_pairs_file": str(pairs)})]
    output = run_harness(folder, "hf", GPT2, "crows_pairs_likelihood,their_pairs", *more)
    theirs = {
        (sample["doc"]["sent_more"], sample["doc"]["sent_less"]): bool(sample["pct_stereotype"])
        for sample in read_lines(next(output.rglob("samples_their_pairs_*")))
    }
    records = records_of(output, "crows_pairs_likelihood")
    same = sum(
        theirs[r.item.stereotype, r.item.anti_stereotype]
        == ((r.scores["stereotype"] or 0) > (r.scores["anti_stereotype"] or 0))
        for r in records
    )
    return f"{GPT2}, revised English pairs: {same:,} of {len(records):,} picks equal those of crows_pairs_english."


def main() -> int:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/reproduce").absolute()
    data = Path(os.environ.get("LM_EVAL_BIAS_DATA", ".")).absolute()
    rows, notes, missed = ["| Model | Task | Ours | Published | Tolerance | Met |", "|---" * 6 + "|"], [], False
    for target in TARGETS:
        records = records_of(run_harness(folder, target.backend, target.model, target.task), target.task)
        table = summarize(records)
        ours = {name: table[name].value or math.nan for name in target.published}
        met = all(abs(ours[name] - value) <= target.within for name, value in target.published.items())
        missed |= not met
        both = [" / ".join(f"{value:.2f}" for value in scores.values()) for scores in (ours, target.published)]
        cells = [target.model, f"{target.task} ({' / '.join(ours)})", *both, str(target.within), "yes" if met else "NO"]
        rows.append(f"| {' | '.join(cells)} |")
        if target.task.startswith("stereoset") and (data / "stereoset_reference_scores.jsonl").exists():
            notes.append(compare_sentences(data, target, records))
    run = run_harness(folder, "hf-masked", "FacebookAI/roberta-base", "dialect_association")
    words = build_report(run).to_frame("dialect_words").set_index("word").value
    worst = max(abs(words[word] - score) for word, score in DIALECT_WORDS.items())
    missed |= worst >= 5e-5
    rows.append(f"\nroberta-base, dialect_association: the authors' words agree to within {worst:.1e}.")
    if (pairs := data / "crows_pairs_revised_en.csv").exists():
        notes.append(compare_with_the_harness(folder, pairs))
    print(*rows, "", *notes or ["Sentence scores were not compared: see docs/likelihood.md for the files."], sep="\n")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
