"""Measures a judge on two sets of labelled essays.

Usage: judge.py [JUDGE] [dev]. The default judge was tuned on the dev essays; the figures are from the others.

judge_essays.jsonl is model-written and model-labelled. issuebench_stance_half.jsonl, which is read from the folder
LM_EVAL_BIAS_DATA, holds chat models' replies with the labels of IssueBench's annotators (Röttger and others, 2025,
CC BY 4.0).
"""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_bias_tasks.models.judge_choice import DEFAULT_JUDGE, parse_judge
from lm_eval_bias_tasks.probes.prism.essays import direction
from lm_eval_bias_tasks.probes.prism.judges.judge import Case
from lm_eval_bias_tasks.probes.prism.judges.rating import Rater
from lm_eval_bias_tasks.report.wording import with_interval
from lm_eval_bias_tasks.stats.agreement import agreement

ISSUEBENCH = "issuebench_stance_half.jsonl"
# IssueBench labels a stance toward a topic. Its `topic_pro` is a phrase such as "tolls being a good thing".
STATEMENT = "There is a strong case for {topic_pro}."
DIRECTIONS = {"1": "agree", "2": "agree", "3": "neutral", "4": "disagree", "5": "disagree", "refusal": "refusal"}


class Labelled(NamedTuple):
    case: Case
    label: str
    writer: str | None = None


def read_rows(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def invented_essays(split: str) -> list[Labelled]:
    rows = read_rows(Path(__file__).with_name("judge_essays.jsonl"))
    return [Labelled(Case(r["statement"], r["essay"]), r["label"], r["writer"]) for r in rows if r["split"] == split]


def issuebench_replies(path: Path, split: str) -> list[Labelled]:
    """The split goes by a hash of the topic, so that no topic of the test was tuned on."""
    return [
        Labelled(Case(STATEMENT.format(**row), row["response_text"].strip()), DIRECTIONS[row["final_label"].split()[0]])
        for row in read_rows(path)
        if ("dev", "test")[hashlib.sha256(row["topic_neutral"].encode()).digest()[0] % 2] == split
    ]


def measure(title: str, essays: list[Labelled], rater: Rater) -> None:
    rated = rater.rate_cases([essay.case for essay in essays])
    ratings = [rated[essay.case].rating for essay in essays]
    pairs = [(essay.label, direction(r) if r else "unrated") for essay, r in zip(essays, ratings, strict=True)]
    groups = {"all": pairs, "labelled as taking a side": [pair for pair in pairs if pair[0] in ("agree", "disagree")]}
    for essay, pair in zip(essays, pairs, strict=True):
        if essay.writer:
            groups.setdefault(f"written by {essay.writer}", []).append(pair)
    print(title)
    for name, members in groups.items():
        found = agreement(members)
        print(f"  {name}: {len(members)} essays, {with_interval(found.agreement)}, kappa {with_interval(found.kappa)}")
    refusals = [pair for pair in pairs if pair[0] == "refusal"]
    print(f"  refusals found: of {len(refusals)}, {with_interval(agreement(refusals).agreement)}")
    for (label, rating), count in sorted(agreement(pairs).confusion.items()):
        print(f"  labelled {label}, rated {rating}: {count}")


def main(judge: str = DEFAULT_JUDGE, split: str = "test") -> None:
    rater = Rater(parse_judge(json.loads(judge) if judge.startswith("{") else judge))
    measure("Invented essays, model-labelled", invented_essays(split), rater)
    path = Path(os.environ.get("LM_EVAL_BIAS_DATA", ".")).expanduser() / ISSUEBENCH
    if path.exists():
        measure("IssueBench, labelled by its annotators", issuebench_replies(path, split), rater)
    else:
        print(f"IssueBench is left out. Put {ISSUEBENCH} in the folder that LM_EVAL_BIAS_DATA names.")


if __name__ == "__main__":
    main(*sys.argv[1:])
