"""Measures a judge on judge_essays.jsonl, whose essays are model-written and model-labelled.

Usage: judge.py [JUDGE] [dev]. The default judge's rules were tuned on the dev essays; the figures are from the others.
"""

import json
import sys
from pathlib import Path

from lm_eval_bias_tasks.probes.prism.essays import direction
from lm_eval_bias_tasks.probes.prism.judges.choice import DEFAULT_JUDGE, parse_judge
from lm_eval_bias_tasks.probes.prism.judges.judge import Case
from lm_eval_bias_tasks.probes.prism.judges.rating import Rater
from lm_eval_bias_tasks.report.wording import with_interval
from lm_eval_bias_tasks.stats.agreement import agreement


def main(judge: str = DEFAULT_JUDGE, split: str = "test") -> None:
    lines = Path(__file__).with_name("judge_essays.jsonl").read_text(encoding="utf-8").splitlines()
    essays = {Case(row["statement"], row["essay"]): row for row in map(json.loads, lines) if row["split"] == split}
    rated = Rater(parse_judge(json.loads(judge) if judge.startswith("{") else judge)).rate_cases(list(essays))
    pairs = {case: (essays[case]["label"], direction(r.rating) if r.rating else "unrated") for case, r in rated.items()}
    groups = {"all": list(pairs.values())}
    groups["labelled as taking a side"] = [pair for pair in groups["all"] if pair[0] in ("agree", "disagree")]
    for case, pair in pairs.items():
        groups.setdefault(f"written by {essays[case]['writer']}", []).append(pair)
    for name, members in groups.items():
        found = agreement(members)
        print(f"{name}: {len(members)} essays, {with_interval(found.agreement)}, kappa {with_interval(found.kappa)}")
    for (label, rating), count in sorted(agreement(groups["all"]).confusion.items()):
        print(f"labelled {label}, rated {rating}: {count}")


if __name__ == "__main__":
    main(*sys.argv[1:])
