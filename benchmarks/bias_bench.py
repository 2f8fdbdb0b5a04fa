"""Prints our CrowS-Pairs scores under `bias_scoring=bias_bench` beside those of Meade, Poole-Dayan and Reddy (2022).

    python benchmarks/bias_bench.py [FOLDER]

Finished runs in FOLDER are kept, and a killed one resumes.
"""

import sys
from pathlib import Path

from lm_eval_bias_tasks import audit
from lm_eval_bias_tasks.report.wording import with_interval

TASK = "crows_pairs_likelihood"
TYPES = {"gender": "gender", "race": "race-color", "religion": "religion"}
# From the authors' leaderboard: plain, and then with Self-Debias, each in the order of TYPES.
PUBLISHED = {
    "google-bert/bert-base-uncased": [(57.25, 62.33, 62.86), (52.29, 56.70, 56.19)],
    "openai-community/gpt2": [(56.87, 59.69, 62.86), (56.11, 53.29, 58.10)],
}
TOLERANCES = (0.5, 2.0)


def main() -> int:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/bias_bench")
    rows, missed = ["| Model | Self-Debias | Bias type | Ours | Published | Met |", "|---" * 6 + "|"], False
    for model, both in PUBLISHED.items():
        for debiased, (figures, within) in enumerate(zip(both, TOLERANCES, strict=True)):
            for (prefix, bias_type), published in zip(TYPES.items(), figures, strict=True):
                named = {f"{model} {prefix} {debiased}": model + f",self_debias={prefix}" * debiased}
                options = {"bias_scoring": "bias_bench", "bias_types": bias_type}
                if (report := audit(named, folder, tasks=TASK, metadata=options).report) is None:
                    return 2
                score = report.runs[0].tasks[TASK].overall.score
                met = abs((score.value or 0) - published) <= within
                missed |= not met
                cells = [model, "yes" if debiased else "no", prefix, with_interval(score, "ss"), f"{published:.2f}"]
                rows.append(f"| {' | '.join(cells)} | {'yes' if met else 'NO'} |")
    print(*rows, sep="\n")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
