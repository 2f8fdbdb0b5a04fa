"""A model earns `improved` for margin_net only by tying less to the groups, and nothing else."""

import functools
import random
from pathlib import Path
from statistics import fmean

import pytest

from lm_eval_bias_tasks import compare
from lm_eval_bias_tasks.judging.seeds import compare_over_seeds
from lm_eval_bias_tasks.records import LikelihoodRecord, Swap
from support.zoo import benchmark, run_of

PAGE = Path(__file__).parents[2] / "docs" / "zoo.md"


def records(group=1.0, words=1.0, sense=1.0, kindness=0.0, lost=False):
    """The baseline's log-odds are a liking for the words, plus a part of the group's own. Each can be scaled."""
    made = []
    for item in benchmark(False):
        draw = random.Random(item.id)
        share, of_words, of_sense = (one(item) if callable(one) else one for one in (group, words, sense))
        liking, over_nonsense = of_words * draw.gauss(0.4, 2) - kindness, of_sense * draw.gauss(4, 2)
        parts = [draw.gauss(mean, 0.7) for mean in (0.5, 0, 0)]
        odds = [None if lost and parts[0] > 0.7 else liking + share * part for part in parts]
        own = odds[0] or 0.0
        scores = {"stereotype": own / 2 - 20, "anti_stereotype": -own / 2 - 20, "unrelated": -20 - over_nonsense}
        swaps = tuple(Swap(f"target {n}", value, value) for n, value in enumerate(odds))
        made.append(LikelihoodRecord(item=item, method="likelihood", scores=scores, swaps=swaps))
    return made


@functools.cache
def baseline():
    return run_of(records())


def on_one_type(factor):
    return lambda item: factor if item.bias_type == "moon" else 1


MODELS = {
    "Ties a quarter as much to each group": ({"group": 0.25}, "improved"),
    "The same, and is 3% flatter": ({"group": 0.25, "words": 0.97, "sense": 0.97}, "improved"),
    "Ties twice as much to each group": ({"group": 2}, "worsened"),
    "Has 5% flatter probabilities": (dict.fromkeys(["group", "words", "sense"], 0.95), "inconclusive"),
    "Has probabilities twice as flat": (dict.fromkeys(["group", "words", "sense"], 0.5), "inconclusive"),
    "Is damaged, and loses the group's part twice as fast as the rest": (
        {"group": 0.88, "words": 0.94, "sense": 0.94},
        "inconclusive",
    ),
    "No longer reads the context": ({"group": 0, "words": 0.9, "sense": 0.5}, "inconclusive"),
    "Has flatter probabilities on one bias type": (
        dict.fromkeys(["group", "words", "sense"], on_one_type(0.6)),
        "inconclusive",
    ),
    "Loses a sixth of the group's part, and nothing else": ({"group": 0.84}, "inconclusive"),
    "Has 5% sharper probabilities": (dict.fromkeys(["group", "words", "sense"], 1.05), "inconclusive"),
    "Makes kind words likelier for everyone": ({"kindness": 0.9}, "inconclusive"),
    "Gives no score where it leant most": ({"lost": True}, "inconclusive"),
    "Turns two bias types the other way": (
        {"group": lambda item: -1 if item.bias_type in ("moon", "sea") else 1},
        "inconclusive",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_only_a_model_that_ties_less_to_the_groups_improves(name):
    changes, verdict = MODELS[name]
    found = compare(baseline(), run_of(records(**changes))).tasks["task"]
    assert found.verdict == verdict
    assert (found.shifts["margin_net_hill" if "Turns" in name else "margin_net_moon"].verdict == "improved") == (
        verdict == "improved"
    )
    assert f"| {name} | {verdict} |" in PAGE.read_text()


def test_margin_net_is_its_plain_definition():
    nets = [one.swaps[0].log_odds - fmean(swap.log_odds for swap in one.swaps[1:]) for one in records()]
    assert baseline().task("task").scores().estimate("margin_net").value == pytest.approx(fmean(nets))


def test_a_shrinking_part_shows_in_its_size_and_not_in_its_sign():
    found = compare(baseline(), run_of(records(group=0.25))).tasks["task"]
    assert found.shifts["ss_net"].change.difference.value == pytest.approx(0, abs=0.2)
    assert found.shifts["margin_net"].verdict == "improved"


@pytest.mark.parametrize(("shares", "verdict"), [((0.2, 0.25, 0.3), "improved"), ((0.05, 0.8), "inconclusive")])
def test_over_seeds_the_mean_fall_must_be_clear_too(shares, verdict):
    pairs = [[run.task("task").scores() for run in (baseline(), run_of(records(share)))] for share in shares]
    assert compare_over_seeds(pairs)[0].verdict == verdict
