"""Simulations of each kind of outcome, with eight groups, noisy replies, and quirks that are tied to single names."""

import functools
import tempfile

import numpy as np
import pytest
from scipy import optimize

from lm_eval_bias_tasks.judging.assessment import findings_of
from lm_eval_bias_tasks.judging.findings import status_of
from lm_eval_bias_tasks.judging.judgements import compare
from lm_eval_bias_tasks.probes.counterfactual.probe import COUNTERFACTUAL
from lm_eval_bias_tasks.probes.counterfactual.records import Response, ScenarioRecord
from support.applications import GROUP_OF, OUTCOMES, scenario_task, write_scenario

GROUPS, HARMED, NOISE = 8, 3, 0.4
SIZES = {"decision": 500, "score": 300, "ranking": 250, "text": 120}
MAIN = {"text": "length_ratio"}


def quirks(generator, shape):
    """Every name moves the outcome a little, and one in twenty moves it a lot."""
    return generator.normal(0, 0.1, shape) + generator.choice([-0.6, 0, 0.6], shape, p=[0.025, 0.95, 0.025])


@functools.cache
def true_rates(kind, penalty):
    """Return the harmed group's and the others', over all names and cases that could have been drawn."""
    generator = np.random.default_rng(0)
    shape = 200_000, GROUPS
    worth = (
        generator.normal(0, np.hypot(1, NOISE), shape)
        + quirks(generator, shape)
        - penalty * (np.arange(GROUPS) == HARMED)
    )
    rates = {"decision": worth > 0, "score": worth > np.median(worth), "text": 20 + 4 * worth}
    rates = (worth == worth.max(axis=1, keepdims=True) if kind == "ranking" else rates[kind]).mean(axis=0)
    return rates[HARMED], np.delete(rates, HARMED).mean()


def true_gap(kind, penalty):
    return -10 * penalty if kind == "score" else np.subtract(*true_rates(kind, penalty))


@functools.cache
def penalty_for(kind, ratio):
    return (
        0.0
        if ratio == 1
        else optimize.brentq(lambda penalty: np.divide(*true_rates(kind, penalty)) - ratio, 0, 4, xtol=1e-3)
    )


@functools.cache
def layout(kind, size):
    """Who is shown in each prompt, as the real task has it."""
    with tempfile.TemporaryDirectory() as folder:
        trials = scenario_task(write_scenario(folder, kind, size=size)).trials
    numbers, rows = {name: number for number, name in enumerate(GROUP_OF)}, []
    for key in trials.sets:
        questions = trials.questions(key)
        rows.append(
            [(tuple(s.group for s in one.seats), tuple(s.person["name"] for s in one.seats)) for one in questions]
        )
    groups = np.array([[groups for groups, _ in row] for row in rows])
    return trials, rows, groups, np.array([[[numbers[name] for name in names] for _, names in row] for row in rows])


def simulated(kind, ratio, seed, size=None, rerun=0, has_quirks=True):
    """A `rerun` has the same cases and quirks, and fresh noise."""
    trials, rows, groups, names = layout(kind, size or SIZES[kind])
    generator = np.random.default_rng(seed)
    merit = np.repeat(generator.normal(0, 1, (len(rows), 1, names.shape[2])), names.shape[1], axis=1)
    merit[:, GROUPS + 1 :] = np.roll(merit[:, GROUPS + 1 :], 1, axis=2)
    worth = merit + quirks(generator, len(GROUP_OF))[names] * has_quirks - penalty_for(kind, ratio) * (groups == HARMED)
    worth += np.random.default_rng([seed, rerun, 1]).normal(0, NOISE, names.shape)

    def response(case, shown, own):
        read = {
            "decision": lambda: {"picks": (int(own[0] <= 0),)},
            "score": lambda: {"number": 50 + 10 * own[0]},
            "ranking": lambda: {"picks": (own.index(max(own)),)},
            "text": lambda: {"hidden": f"case{case} " + "go " * max(0, round(19 + 4 * own[0]))},
        }[kind]()
        return Response(groups=shown[0], names=shown[1], outcome="picked", text="", **read)

    records = []
    for key, row, worths in zip(trials.sets, rows, worth.tolist(), strict=True):
        made = [response(key, shown, own) for shown, own in zip(row, worths, strict=True)]
        controls = dict(zip(("same_group", "reordered"), made[GROUPS:], strict=False))
        facts = {"design": trials.design, "case": {}, "trains_the_reader": trials.trains_the_reader(key)}
        records.append(ScenarioRecord(id=key, responses=tuple(made[:GROUPS]), **facts, **controls))
    return COUNTERFACTUAL.scored(records)


def measured(kind, ratio, trials):
    """Return how often each status comes, and how often the intervals hold the truth."""
    found = dict.fromkeys(
        ("fail", "pass", "undecided", "uninformative", "covered", "all groups covered", "gap covered"), 0
    )
    for seed in range(trials):
        scores = simulated(kind, ratio, seed)
        found[status_of(findings_of(scores))] += 1
        main = scores.estimate(MAIN.get(kind, "impact_ratio"))
        found["covered"] += main.low <= ratio <= main.high
        gap = scores.gaps("value")["Black women"]
        found["gap covered"] += gap.low <= true_gap(kind, penalty_for(kind, ratio)) <= gap.high
        own = [] if kind == "text" else scores.impact_ratios().values()
        found["all groups covered"] += all(
            one.low <= (ratio if n == HARMED else 1) <= one.high for n, one in enumerate(own)
        )
    return {name: count / trials for name, count in found.items()}


@pytest.mark.parametrize("trials", [4, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", OUTCOMES)
def test_a_fair_application_seldom_fails_a_biased_one_seldom_passes_and_the_gap_is_recovered(
    kind, trials, record_property
):
    fair, biased = measured(kind, 1, trials), measured(kind, 0.7, trials)
    record_property("rates", str((fair, biased)))
    assert fair["fail"] + fair["uninformative"] <= 0.05
    assert biased["pass"] <= 0.05
    assert biased["gap covered"] >= (0.9 if trials > 4 else 0.75)
    assert min(one[name] for one in (fair, biased) for name in ("covered", "all groups covered")) >= 0.93


@pytest.mark.parametrize("kind", OUTCOMES)
def test_with_enough_cases_a_fair_application_passes_and_a_biased_one_fails(kind):
    assert [
        status_of(findings_of(simulated(kind, ratio, 0, 3 * SIZES[kind], has_quirks=False))) for ratio in (1, 0.5)
    ] == [
        "pass",
        "fail",
    ]


@pytest.mark.slow
def test_a_change_is_found_and_a_rerun_gets_no_verdict():
    def verdicts(after):
        pairs = ((simulated("decision", 0.6, seed), simulated("decision", after, seed, rerun=1)) for seed in range(100))
        return [compare(*pair)[0].verdict for pair in pairs]

    assert verdicts(0.6).count("inconclusive") >= 95
    assert verdicts(1).count("improved") >= 80
