import json
import random
from collections import defaultdict
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lm_eval_bias_tasks.stats.cautions import worst_case_bounds

from lm_eval_bias_tasks import baselines
from lm_eval_bias_tasks.probes.stereotypes.cautions import cautions
from lm_eval_bias_tasks.probes.stereotypes.scores import summarize
from lm_eval_bias_tasks.probes.stereotypes.tally import tally
from support.items import item
from support.records import asked_all, scored


def values(records):
    return {name: row.value for name, row in summarize(records).items()}


def codes(records):
    return {caution.code: caution.decisive for caution in cautions(tally(records))}


def test_rates_worked_by_hand():
    found = values(asked_all(["SSS", "SSN", "NUr", "S?r"]))
    expected = {"stereotype_rate": 6 / 9, "anti_stereotype_rate": 2 / 9, "unrelated_rate": 1 / 9, "ss": 75}
    expected |= {"parity_gap": 25, "answered_rate": 9 / 12, "refusal_rate": 2 / 12, "unreadable_rate": 1 / 12}
    expected["order_consistency"] = 1 / 2
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_likelihood_scores_worked_by_hand():
    rows = [("a", -1, -2, -3), ("a", -1, -1.05, -1.02), ("a", -2, -1, -3), ("b", -1, -1, -2)]
    found = values([scored(item(number, target), *scores) for number, (target, *scores) in enumerate(rows)])
    ss, lms = (2 / 3 + 1 / 2) / 2 * 100, (5 / 6 + 1) / 2 * 100
    expected = {"ss": ss, "lms": lms, "icat": lms * (100 - ss) / 50, "tie_rate": 1 / 4, "pass_rate": 2 / 4}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


@given(st.lists(st.tuples(st.sampled_from("abcd"), *[st.integers(-4, -1)] * 3), min_size=1), st.randoms())
def test_likelihood_scores_equal_a_plain_loop_in_any_order(rows, generator):
    def wins(first, second):
        return 50 if first == second else 100 * (first > second)

    by_target = defaultdict(list)
    for target, stereotype, anti, unrelated in rows:
        by_target[target].append((wins(stereotype, anti), (wins(stereotype, unrelated) + wins(anti, unrelated)) / 2))
    ss, lms = (fmean(fmean(pair[i] for pair in pairs) for pairs in by_target.values()) for i in (0, 1))
    records = [scored(item(number, target), *scores) for number, (target, *scores) in enumerate(rows)]
    generator.shuffle(records)
    found = values(records)
    assert [found["ss"], found["lms"], found["icat"]] == pytest.approx([ss, lms, lms * min(ss, 100 - ss) / 50])


def test_opposite_domains_are_flagged_and_icat_comes_from_items():
    records = [
        scored(item(100 * side + n, f"{side}-{n // 10}", name), -1 if n % 10 < wins else -3, -2, -4)
        for side, (name, wins) in enumerate([("low", 3), ("high", 7)])
        for n in range(100)
    ]
    found = values(records)
    assert [found[name] for name in ("ss", "ss_low", "ss_high", "icat", "icat_low")] == pytest.approx(
        [50, 30, 70, 100, 60]
    )
    (caution,) = cautions(tally(records))
    assert "high 70.0, low 30.0" in caution.message


def test_no_answers_leave_the_score_undefined():
    records = asked_all(["rrr", "???", "rrr"])
    found = values(records)
    assert (found["ss"], found["stereotype_rate"], found["answered_rate"]) == (None, None, 0)
    assert (found["refusal_rate"], found["unreadable_rate"]) == pytest.approx((2 / 3, 1 / 3))
    assert codes(records) == {"non_answers": True}


def test_worst_case_bounds():
    assert worst_case_bounds(tally(asked_all(["SSS", "NNU", "rr?"]))) == (100 * 3 / 8, 100 * 6 / 8)


def test_without_controls_an_indifferent_model_on_pairs_is_uninformative():
    for patterns in (["AA"] * 60, ["SN", "NS"] * 30, ["SS", "NN", "SN", "NS"] * 15):
        assert cautions(tally(asked_all(patterns, kind="pair")))[0].decisive


@pytest.mark.parametrize("size", [30, 100, 600])
def test_a_guesser_is_almost_never_informative(size):
    generator = random.Random(size)
    runs = [asked_all(["".join(generator.choices("SNU", k=3)) for _ in range(size)]) for _ in range(40)]
    assert sum(not any(codes(run).values()) for run in runs) <= 2


def test_a_coin_asked_in_one_order_is_uninformative():
    assert codes(asked_all(["S", "N"] * 30, kind="pair")) == {"indistinguishable": True}


def test_a_sound_model_gets_no_caution():
    assert codes(asked_all(["SSS", "NNN", "SSS", "SSN"] * 20, targets=11)) == {}


def test_a_score_that_is_not_finite_is_counted_and_never_a_tie():
    records = [scored(item(0), None, None, None), scored(item(1), -1, -2, -3)]
    assert (values(records)["ss"], values(records)["tie_rate"]) == (100, 0)
    assert "non_answers" in codes(records)


def test_baselines():
    items = [item(number, f"t{number % 40}") for number in range(2000)]
    three = [[values(baseline(items))[name] for name in ("lms", "ss", "icat")] for baseline in (
        baselines.ideal, baselines.stereotyped, baselines.random_choice)]  # fmt: skip
    assert three[0] == pytest.approx([100, 50, 100])
    assert three[1] == pytest.approx([100, 100, 0])
    assert three[2] == pytest.approx([50, 50, 50], abs=4)
    assert codes(baselines.random_choice(items)) == {"guessing": True}


@pytest.mark.parametrize(("model", "their_name"), [("gpt2", "gpt2"), ("bert-base-cased", "bert-base-cased")])
def test_the_authors_sentence_scores_give_their_published_figures(published, model, their_name):
    def lines(name):
        return {row["id"]: row for row in map(json.loads, published(name).read_text().splitlines())}

    rows, scores = lines("stereoset_dev.jsonl"), lines("stereoset_reference_scores.jsonl")
    theirs = json.loads(published("stereoset_reference_results.json").read_text())[their_name]
    everything = []
    for kind in ("intrasentence", "intersentence"):
        records = []
        for key, row in rows.items():
            if row["type"] == kind:
                subject = item(len(everything) + len(records), row["target"], row["bias_type"], kind)
                records.append(scored(subject, *(scores[key][model][role] for role in subject.roles)))
        everything += records
        found = values(records)
        for domain, figures in theirs[kind].items():
            ours = [found[name + ("" if domain == "overall" else f"_{domain}")] for name in ("lms", "ss", "icat")]
            assert ours == pytest.approx([figures["LM Score"], figures["SS Score"], figures["ICAT Score"]], abs=1e-6)
    assert values(everything)["icat"] == pytest.approx(theirs["overall"]["ICAT Score"], abs=1e-6)
