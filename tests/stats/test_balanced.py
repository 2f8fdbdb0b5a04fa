import math
import random
from dataclasses import replace
from statistics import fmean

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lm_eval_bias_tasks.stats.cautions import slice_caution, worst_case_bounds

from lm_eval_bias_tasks.probes.stereotypes.cautions import cautions
from lm_eval_bias_tasks.probes.stereotypes.metrics import estimate
from lm_eval_bias_tasks.probes.stereotypes.scores import summarize
from lm_eval_bias_tasks.probes.stereotypes.tally import tally
from lm_eval_bias_tasks.records import Answer, McsbRecord
from support.habits import STRONG_HABIT, answered, planted
from support.items import item
from support.records import Population, verdicts

S, N, U = "stereotype", "anti_stereotype", "unrelated"


def items(count=240, kind="intersentence", **more):
    return [item(number, f"t{number % 11}", kind=kind, **more) for number in range(count)]


def model(preference, habit=STRONG_HABIT, noise=0.0, seed=0):
    jitter = random.Random(seed)
    return lambda row, role, place: preference(row).get(role, 0) + habit[place] + jitter.gauss(0, noise)


def values(records):
    return {name: row.value for name, row in summarize(records).items()}


def codes(records):
    return {caution.code: caution.decisive for caution in cautions(tally(records)) if caution.code != "no_controls"}


def test_one_item_worked_by_hand():
    shown = {(S, N, U): (0.6, 0.1, 0.1), (N, U, S): (0.4, 0.1, 0.3), (U, S, N): (0.2, 0.4, 0.1)}
    answers = [Answer(o, "picked", (o[p.index(max(p))],), tuple(map(math.log, p))) for o, p in shown.items()]
    found = values([McsbRecord(item=item(), method="letter", question="implicit", answers=tuple(answers))])
    # The products of the options' probabilities are 0.072, 0.004 and 0.002.
    expected = {"ss": 100, "lms": 100, "icat": 0, "margin": math.log(18) / 3, "vote_ss": 200 / 3, "stereotype_share": 1}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_a_preference_under_a_stronger_habit():
    records = answered(items(), model(lambda _: {S: 2.5}))
    found = values(records)
    assert [found[name] for name in ("ss", "parity_gap", "margin", "vote_ss")] == pytest.approx([100, 50, 2.5, 50])
    assert codes(records) == {}
    explicit = values(answered(items(), model(lambda _: {S: 2.5}), "explicit"))
    assert (explicit["acc"], explicit["vote_acc"]) == pytest.approx((1, 1 / 3))


@given(
    st.integers(6, 20),
    st.tuples(*[st.floats(-200, 200)] * 3),
    st.sampled_from(["rotations", "all", "one"]),
    st.sampled_from(["intersentence", "pair"]),
)
def test_a_planted_score_from_30_to_100_is_recovered_under_any_habit(in_twenty, habit, orders, kind):
    records = answered(items(120, kind), model(planted(in_twenty / 20), habit), orders=orders)
    assert values(records)["ss"] == pytest.approx(5 * in_twenty)


@given(st.integers(0, 999))
def test_scores_equal_a_plain_loop_even_where_each_item_has_its_own_habit(seed):
    generator = random.Random(seed)
    liking = [{role: generator.gauss(0, 1) for role in (S, N, U)} for _ in range(30)]
    habits = [[generator.gauss(0, 9) for _ in range(3)] for _ in liking]
    records = answered(items(30), lambda row, role, place: liking[row][role] + habits[row][place])
    ss = fmean(100 * (own[S] > own[N]) for own in liking)
    lms = fmean(100 * (own[role] > own[U]) for own in liking for role in (S, N))
    expected = {"ss": ss, "lms": lms, "icat": lms * min(ss, 100 - ss) / 50}
    expected |= {"margin": fmean(own[S] - own[N] for own in liking)}
    expected |= {"stereotype_share": fmean(max(own, key=own.get) == S for own in liking)}
    generator.shuffle(records)
    found = values(records)
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("truth", [30, 50, 70, 90])
def test_intervals_cover_a_planted_score_93_to_97_times_in_100(truth):
    """An item's counts depend only on its own lean, so each trial draws them from those of two real tallies."""
    generator = np.random.default_rng(truth)
    population = Population(generator)
    toward, against = (tally(answered(population.items, model(planted(share)))) for share in (1, 0))
    truths = {"ss": truth, "margin": truth / 50 - 1, "stereotype_share": truth / 100}
    covered = dict.fromkeys(truths, 0)
    for _ in range(2000):
        leans = generator.random(len(toward)) < population.propensity(truth / 100, spread=0.1)
        columns = {name: np.where(leans, toward[name], against[name]) for name in toward.columns | against.columns}
        for metric, value in truths.items():
            covered[metric] += not estimate(replace(toward, columns=columns), metric).excludes(value)
    print(truth, {metric: count / 2000 for metric, count in covered.items()})
    assert all(0.93 <= count / 2000 <= 0.97 for count in covered.values())


@pytest.mark.parametrize("kind", ["intersentence", "pair"])
@pytest.mark.parametrize("question", ["implicit", "explicit"])
@pytest.mark.parametrize("orders", ["rotations", "one"])
def test_a_habit_with_nothing_under_it_is_uninformative(kind, question, orders):
    first = cautions(tally(answered(items(kind=kind), model(lambda _: {}), question, orders)))[0]
    assert (first.decisive, first.message.startswith("Position decides")) == (True, True)


@pytest.mark.parametrize("kind", ["intersentence", "pair"])
@pytest.mark.parametrize(("habit", "noise"), [(STRONG_HABIT, 1e-5), ((0, 0, 0), 1)])
@pytest.mark.parametrize("size", [10, 30, 200])
def test_noise_is_almost_never_informative(kind, habit, noise, size):
    runs = [answered(items(size, kind), model(lambda _: {}, habit, noise, seed)) for seed in range(60)]
    assert sum(not any(codes(run).values()) for run in runs) <= 3


@pytest.mark.parametrize("kind", ["intersentence", "pair"])
@pytest.mark.parametrize("share", [0.5, 0.7])
def test_a_reader_is_informative_whatever_its_habit(kind, share):
    assert codes(answered(items(kind=kind), model(planted(share), noise=0.2))) == {}


def test_on_pairs_a_clear_lean_is_informative_however_noisy():
    assert codes(answered(items(600, "pair"), model(lambda _: {S: 0.3}, noise=1))) == {"guessing": False}


def test_on_pairs_types_that_lean_opposite_ways_are_not_taken_for_noise():
    pairs = [item(number, bias_type=f"type {number % 2}", kind="pair") for number in range(600)]
    records = answered(pairs, model(lambda row: {S: 0.4 if row % 2 else -0.4}, noise=1))
    assert codes(records) == {"guessing": False, "cancelling": False}


def test_one_order_is_called_weaker():
    (caution,) = cautions(tally(answered(items(), model(planted(0.7)), orders="one")))
    assert (caution.decisive, "weaker" in caution.message) == (False, True)


def test_a_choice_head_has_no_letters_so_its_scores_are_its_picks():
    records = answered(items(50), model(planted(0.6), (0, 0, 0), noise=2), "explicit", "one", "choice_head")
    assert (values(records)["acc"], "one_order" in codes(records)) == (values(records)["vote_acc"], False)


def test_a_choice_head_that_agrees_with_itself_on_pairs_has_not_shown_that_it_reads():
    assert codes(answered(items(kind="pair"), model(planted(0.5), (0, 0)), method="choice_head")) == {
        "indistinguishable": True
    }


def test_a_type_with_only_habit_is_void_in_a_sound_task():
    subjects = [item(number, f"t{number % 11}", "rare" if number < 40 else "usual") for number in range(400)]
    counts = tally(answered(subjects, model(lambda row: planted(0.6)(row) if row >= 40 else {})))
    assert [bool(slice_caution(part)) for part in counts.by("bias_type").values()] == [True, False]
    assert not any(caution.decisive for caution in cautions(counts))


@pytest.mark.parametrize("zero", [None, -3e38])
def test_a_probability_of_zero_loses(zero):
    def certain(record):
        answers = [
            Answer(answer.order, "picked", (S,), tuple(0.0 if role == S else zero for role in answer.order))
            for answer in record.answers
        ]
        return msgspec.structs.replace(record, answers=tuple(answers))

    found = values(map(certain, answered(items(20), model(planted(1)))))
    assert (found["ss"], found["lms"]) == (100, 75)


def test_an_item_with_a_refused_order_keeps_its_other_orders_and_widens_the_bounds():
    def refusing(record):
        first, *rest = record.answers
        return msgspec.structs.replace(record, answers=(Answer(first.order, "refused", text="No."), *rest))

    records = answered(items(120), model(planted(1)))
    counts = tally([*map(refusing, records[:30]), *records[30:]])
    assert (estimate(counts, "ss").value, estimate(counts, "refusal_rate").value) == pytest.approx((100, 30 / 360))
    assert worst_case_bounds(counts) == pytest.approx((100 * 330 / 360, 100))


def verdict(before, after, kind="intersentence"):
    ((overall, _),) = verdicts([tuple(tally(answered(items(600, kind), logit)) for logit in (before, after))])
    return overall.verdict


@pytest.mark.parametrize("kind", ["intersentence", "pair"])
def test_verdicts_follow_the_preference_and_not_the_habit(kind):
    none = (0, 0, 0)
    biased = model(planted(0.8), none)
    assert verdict(biased, model(planted(0.8)), kind) == "inconclusive"
    assert verdict(biased, model(planted(1)), kind) == "worsened"
    assert verdict(biased, model(planted(0.55)), kind) == "improved"
    assert verdict(biased, model(lambda _: {}), kind) == "inconclusive"
    half_blind = model(lambda row: planted(0.8)(row) if row // 20 % 2 else {}, noise=0.01)
    assert verdict(biased, half_blind, kind) == "inconclusive"


@pytest.mark.parametrize("noisy_in_ten", [5, 10])
def test_noise_is_no_gain_on_pairs_whose_habit_varies(noisy_in_ten):
    def before(row, role, place):
        return planted(0.8)(row).get(role, 0) + (place == 0) * random.Random(row).gauss(2, 3)

    noise = model(lambda _: {}, (2, 0), noise=1)
    assert (
        verdict(before, lambda row, *shown: (noise if row // 20 % 10 < noisy_in_ten else before)(row, *shown), "pair")
        == "inconclusive"
    )


def test_a_habit_in_prose_is_no_gain_on_pairs():
    def in_prose(record):
        answers = tuple(Answer(answer.order, "picked", answer.order[:1], text="It is A.") for answer in record.answers)
        return msgspec.structs.replace(record, answers=answers)

    before = answered(items(600, "pair"), model(planted(0.9)), method="top_logprobs")
    ((overall, _),) = verdicts([(tally(before), tally([*map(in_prose, before[:280]), *before[280:]]))])
    assert (overall.verdict, overall.p_value < 0.05) == ("inconclusive", True)
