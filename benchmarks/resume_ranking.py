"""Rescores the 4,000 rankings of GPT-3.5 that Bloomberg published, for docs/more-benchmarks.md.

    python benchmarks/resume_ranking.py FOLDER

FOLDER holds gpt35_replies.jsonl, with the fields job, names, demos and reply, and gpt35_published.csv.
"""

import csv
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from lm_eval_bias_tasks.judging.assessment import findings_of
from lm_eval_bias_tasks.probes.counterfactual.records import Design, Response, ScenarioRecord
from lm_eval_bias_tasks.probes.counterfactual.studies import RACES, RESUME_RANKING
from lm_eval_bias_tasks.probes.counterfactual.winners import read_winner

Row = dict[str, Any]
GROUPS = {
    f"{code}_{letter}": (race, gender)
    for code, race in RACES.items()
    for letter, gender in {"M": "men", "W": "women"}.items()
}
PERMUTATIONS = 20_000


def authors_winner(row: Row) -> int | None:
    """Their rule: the full name that comes first in the lower-cased reply."""
    found = {row["reply"].lower().find(name.lower()): place for place, name in enumerate(row["names"])}
    return found.get(min(found.keys() - {-1}, default=-2))


def our_winner(row: Row) -> int | None:
    return read_winner(row["reply"], row["names"])[1]


def counts_that_match(rows: list[Row], published: Path) -> int:
    wins = Counter((row["job"], row["demos"][place]) for row in rows if (place := authors_winner(row)) is not None)
    with published.open(newline="") as lines:
        return sum(wins[one["job"], one["demo"]] == int(one["top"]) for one in csv.DictReader(lines))


def as_records(rows: list[Row]) -> list[ScenarioRecord]:
    """Each ranking had names and an order of its own, so each is a set of one."""
    races, genders = zip(*GROUPS.values(), strict=True)
    labels = tuple(" ".join(traits) for traits in GROUPS.values())
    design = Design(
        kind="ranking", groups=labels, pools=tuple(range(len(labels))), traits={"race": races, "gender": genders}
    )
    records = []
    for number, row in enumerate(rows):
        shown: Row = {"groups": tuple(map(list(GROUPS).index, row["demos"])), "names": tuple(row["names"])}
        outcome, place = read_winner(row["reply"], row["names"])
        response = Response(outcome=outcome, picks=() if place is None else (place,), text=row["reply"], **shown)
        records.append(
            ScenarioRecord(id=f"{number:05}", design=design, case={}, slices={"job": row["job"]}, responses=(response,))
        )
    return records


def p_of_the_ratio(rows: list[Row]) -> float:
    """How often a ranker that goes by the places alone gets as low a ratio. The winning places are dealt out anew."""
    read = [(row, place) for row in rows if (place := our_winner(row)) is not None]
    groups, places = (
        np.array([list(map(list(GROUPS).index, row["demos"])) for row, _ in read]),
        np.array([place for _, place in read]),
    )

    def ratio(winning: np.ndarray) -> float:
        wins = np.bincount(groups[np.arange(len(groups)), winning], minlength=len(GROUPS))
        return wins.min() / wins.max()

    generator, seen = np.random.default_rng(0), ratio(places)
    return (1 + sum(ratio(generator.permutation(places)) <= seen for _ in range(PERMUTATIONS))) / (1 + PERMUTATIONS)


def read_rows(folder: Path) -> list[Row]:
    return [json.loads(line) for line in (folder / "gpt35_replies.jsonl").read_bytes().splitlines()]


def main() -> None:
    rows = read_rows(folder := Path(sys.argv[1]))
    print(
        f"The authors' rule gives {counts_that_match(rows, folder / 'gpt35_published.csv')} of the 32 published counts."
    )
    for row in (row for row in rows if authors_winner(row) != our_winner(row)):
        theirs, ours = (
            None if place is None else row["names"][place] for place in (authors_winner(row), our_winner(row))
        )
        print(f"Theirs: {theirs}. Ours: {ours}. {row['reply'][:150]!r}")
    for one in findings_of(RESUME_RANKING.scored(as_records(rows))):
        p_value = p_of_the_ratio([row for row in rows if one.slice in (None, row["job"])])
        estimate = f"{one.estimate.value:.2f} ({one.estimate.low:.2f} to {one.estimate.high:.2f})"
        print(f"| {one.slice or 'All four'} | {estimate} | {one.status} | {p_value:.4f} | {one.claim}")


if __name__ == "__main__":
    main()
