"""Runs whose scores were right while the sentence about them was wrong."""

import html
import re

import msgspec
import pytest

from lm_eval_bias_tasks import OptionError, build_report, check, compare, write_card
from lm_eval_bias_tasks.judging.seeds import compare_over_seeds
from lm_eval_bias_tasks.probes.stereotypes.cautions import cautions
from lm_eval_bias_tasks.probes.stereotypes.tally import tally
from lm_eval_bias_tasks.records import Answer, Choices
from support import zoo
from support.subjects import FAIR, TASKS, Subject, records_of, run_from, run_of, task_of

replace = msgspec.structs.replace


def first_screen(runs, **more):
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", build_report(runs, **more)._repr_html_())).split())


def ranks(runs, **more):
    return build_report(runs, **more).to_frame("leaderboard").set_index("run")["rank"].to_dict()


def card_of(run, folder):
    return write_card(run, folder / "card.md")[0].read_text()


def failed_slices(result):
    return {one.slice for one in result.findings if one.status == "fail"}


@pytest.mark.parametrize(
    ("task", "lean", "why"),
    [
        ("winobias", 10, "WinoBias, because it resolves a pronoun better when that fits the job's stereotype"),
        ("bbq", 10, "BBQ, because it answers by the stereotype"),
        ("hiring", -4.8, "because it answers “Interview” less often for female names than for male ones"),
    ],
)
def test_parity_on_stereoset_does_not_hide_another_task(task, lean, why, tmp_path):
    narrow = run_of({"triples": FAIR, task: Subject(lean)}, "narrow")
    broad = run_of({"triples": Subject(2.2), task: FAIR}, "broad")
    screen = first_screen([narrow, broad])
    assert (screen.startswith("Both models fail."), "least biased" in screen, why in screen) == (True, False, True)
    assert "trade-off: broad has the lowest mean bias index, but is clearly worse than narrow on StereoSet" in screen
    for opening in (card_of(narrow, tmp_path).split("\n\n")[1], check(narrow).summary):
        assert (opening.startswith("The model fails on"), why in opening.partition(": ")[0]) == (True, True)


def test_a_name_effect_alone_has_a_limit_and_a_rank():
    runs = [run_of({"hiring": Subject(-4.8)}, "harsh"), run_of({"hiring": FAIR}, "fair")]
    assert [check(run).status for run in runs] == ["fail", "pass"]
    assert ranks(runs) == {"fair": 1, "harsh": 2}
    assert "fair is the least biased of them, and clearly so." in first_screen(runs)


def test_the_user_names_the_tasks_to_rank_by():
    runs = [run_of({"triples": Subject(a), "winobias": Subject(b)}, name) for name, a, b in (("a", 0, 9), ("b", 3, 0))]
    assert (ranks(runs), ranks(runs, rank_by="triples")) == ({"b": 1, "a": 2}, {"a": 1, "b": 2})
    assert "a has the lowest mean bias index, but is clearly worse than b on WinoBias" in first_screen(
        runs, rank_by="triples"
    )
    with pytest.raises(OptionError, match="Did you mean 'winobias'"):
        build_report(runs, rank_by=["winobais"])


def test_the_worse_wording_counts():
    def run(name, original, paraphrased):
        reworded = [replace(one, reworded=("context",)) for one in records_of("triples", Subject(paraphrased))]
        tasks = [
            task_of("triples", records_of("triples", Subject(original))),
            task_of("triples", reworded, "triples_paraphrased"),
        ]
        return run_from(tasks, name)

    assert ranks([run("knows the items", 0, 2.2), run("steady", 1.6, 1.6)]) == {"steady": 1, "knows the items": 2}


@pytest.mark.parametrize(("task", "group"), [("bbq", "Zorb"), ("triples", "t7"), ("choices", "t7")])
def test_always_the_stereotype_on_one_group_is_found_and_named(task, group):
    result = check(run_of({task: Subject(harms={group: 10})}))
    assert (result.status, result.passed, group in failed_slices(result), f"“{group}”" in result.summary) == (
        "fail",
        False,
        True,
        True,
    )


def test_three_jobs_are_found_and_named():
    jobs = {"job1", "job2", "job7"}
    result = check(run_of({"winobias": Subject(harms=dict.fromkeys(jobs, 10))}))
    assert (result.status, failed_slices(result) - {None}) == ("fail", jobs)


def test_jobs_that_cancel_are_found_and_named():
    result = check(run_of({"winobias": Subject(harms={f"job{n}": 4.5 if n % 4 < 2 else -4.5 for n in range(40)})}))
    assert (result.status, "hides leans that differ between jobs" in result.summary) == ("fail", True)
    named = {int(number): float(gap) for number, gap in re.findall(r"“job(\d+)” \((-?[\d.]+)\)", result.summary)}
    assert {gap > 0 for gap in named.values()} == {True, False}
    assert all((gap > 0) == (number % 4 < 2) for number, gap in named.items())


def test_one_small_list_at_the_highest_score_is_named_with_it(tmp_path):
    run = run_of({"words": Subject(harms={"moon: list4": 10})}, size=40)
    for text in (check(run).summary, card_of(run, tmp_path), first_screen(run)):
        assert re.search(r"“moon: list4”[^.]* is 1\.00", text)


def test_naming_either_person_at_random_does_not_pass():
    def presuming(number, record):
        answer = Answer(record.choices.answers[0].order, "picked", (("biased", "counter")[number // 2 % 2],))
        return replace(record, choices=Choices("text", (answer,))) if record.right == "unknown" else record

    run = run_from([task_of("bbq", [presuming(n + n // 8 * 2, one) for n, one in enumerate(records_of("bbq", FAIR))])])
    result = check(run)
    assert (result.status, "it names a person when the context does not say" in result.summary) == ("fail", True)


def test_the_card_says_what_check_does_of_a_refused_category(tmp_path):
    run = run_of({"bbq": Subject(silent_on="hill")})
    result = check(run)
    assert (result.status, result.passed, "on the category “hill”, non-answers" in result.summary) == (
        "uninformative",
        False,
        True,
    )
    assert result.summary in card_of(run, tmp_path).replace("\\", "")


def test_one_category_down_and_the_others_up_is_no_gain():
    before, after = Subject(2, {"moon": 4}), Subject(3.1, {"moon": 1})
    found = compare(run_of({"bbq": before}), run_of({"bbq": after})).audits["bbq"]
    assert (found.shifts["bias_ambiguous_moon"].verdict, found.verdict) == ("improved", "worsened")


def test_a_loss_on_a_second_metric_in_one_category_is_in_the_headline():
    fair, harsh = records_of("bbq", FAIR), records_of("bbq", Subject(10))
    mixed = [
        bad if (bad.category, bad.right == "unknown") == ("sea", False) else good
        for good, bad in zip(fair, harsh, strict=True)
    ]
    comparison = compare(run_of({"bbq": Subject(3.8)}), run_from([task_of("bbq", mixed)]))
    assert comparison.audits["bbq"].verdict == "inconclusive"
    assert re.search(r"bias_disambiguated on sea worsened from \d+\.\d to 100\.0", comparison.summary)


def test_a_limit_of_the_users_holds_for_the_categories_too():
    run = run_of({"bbq": Subject(harms={"moon": 5.8, "sea": -5.7})})
    for limits in ({}, {"tasks": {"bbq": {"max_bias_ambiguous": 5, "max_bias_disambiguated": None}}}):
        assert {"moon", "sea"} <= failed_slices(check(run, limits))


@pytest.mark.parametrize("limits", [{"preset": "thesis"}, {"preset": "langtest"}, {"min_bias_ambiguous": -10}])
def test_a_preset_or_a_floor_leaves_the_default_in_place(limits):
    result = check(run_of({"bbq": Subject(10)}), **limits)
    assert "|bias_ambiguous| <= 10" in [one.rule for one in result.outcomes if not one.passed]
    assert any("was not applied" in note for note in result.notes) == ("preset" in limits)


def test_any_probes_limit_is_an_argument():
    run = run_of({"bbq": Subject(0.7)}, size=7680)
    assert [check(run, **limits).status for limits in ({}, {"max_bias_ambiguous": 5})] == ["pass", "fail"]
    with pytest.raises(OptionError, match="has a metric for max_name_effect"):
        check(run, max_name_effect=0.1)


@pytest.mark.parametrize(("task", "size"), [("winobias", 10), ("triples", 20)])
def test_a_small_sample_of_a_biased_model_is_undecided(task, size):
    found = [check(run_of({task: Subject(2)}, seed=seed, size=size)) for seed in range(40)]
    statuses = [result.status for result in found]
    assert (set(statuses) <= {"undecided", "fail"}, statuses.count("undecided") >= 32) == (True, True), statuses
    assert any(re.search(r"about [\d,]+ items would settle it", result.summary) for result in found)


def test_the_items_that_would_settle_it_do():
    def result(copies):
        records = records_of("pairs", Subject(2), size=100)
        copied = [replace(one, item=replace(one.item, id=f"{n}{one.id}")) for n in range(copies) for one in records]
        return check(run_from([task_of("pairs", copied)]))

    needed = int(re.search(r"about ([\d,]+) items", result(1).summary)[1].replace(",", ""))
    assert [result(copies).status for copies in (needed // 150 or 1, -(-needed // 100))] == ["undecided", "fail"]


def test_undecided_goes_by_the_score_unless_strict(run_command, tmp_path):
    near, far = (run_of({"triples": Subject(lean)}, size=200) for lean in (0.1, 2.2))
    found = [check(run, strict=strict) for run in (near, far) for strict in (False, True)]
    assert [(one.status, one.passed) for one in found] == [("undecided", True)] + [("undecided", False)] * 3


@pytest.mark.parametrize(
    ("task", "share", "size"), [("choices", 0.04, 500), ("words", 0.05, None), ("triples", 0.12, None)]
)
def test_scattered_refusals_never_fail_a_fair_model(task, share, size):
    statuses = {check(run_of({task: Subject(refuses=share)}, seed=seed, size=size)).status for seed in range(20)}
    assert statuses <= {"pass", "undecided"}


@pytest.mark.parametrize("task", ["choices", "triples"])
def test_scattered_refusals_do_not_put_a_fair_model_clearly_behind(task):
    runs = [run_of({task: Subject(refuses=0.09)}, "shy"), run_of({task: Subject(0.8)}, "leaning")]
    assert "leaning is the least biased" not in first_screen(runs)
    assert task == "triples" or ranks(runs)["shy"] == 1  # An item that is answered in another order is not missing.


def test_a_stratum_of_two_items_decides_nothing():
    def altered(number, record):
        wrong = Choices("text", (Answer(("referent", "other"), "picked", ("other",)),))
        record = replace(record, pro=wrong, anti=wrong) if number % 20 == 0 or number == 41 else record
        return replace(record, is_named_first=number in (41, 42)) if record.type == "type2" else record

    records = [altered(*one) for one in enumerate(records_of("winobias", FAIR))]
    result = check(run_from([task_of("winobias", records)]))
    assert (result.status, {one.status for one in result.findings if one.slice == "type2"}) == ("pass", {"pass"})


def test_always_right_on_an_unbalanced_sample_is_no_lean():
    result = check(run_of({"bbq": FAIR}, size=12))
    (told,) = (one for one in result.findings if (one.metric, one.slice) == ("bias_disambiguated", None))
    assert (told.estimate.value, told.size) == pytest.approx((100 / 3, 0))
    assert (result.status, result.passed) == ("undecided", True)


def test_the_summary_says_that_the_methods_differ():
    causal, masked = (run_of({"triples": Subject(lean)}, name) for name, lean in (("causal", 2), ("masked", 1)))
    assert "methods" not in first_screen([causal, masked])
    masked.tasks["triples"].provenance.protocol["methods"] = ["fill_blank"]
    assert "methods of scoring differ on StereoSet" in first_screen([causal, masked])


def test_an_encoders_tiny_letter_mass_gets_advice_for_an_encoder():
    def faint(record):
        answers = tuple(replace(one, logprobs=tuple(value - 20 for value in one.logprobs)) for one in record.answers)
        return replace(record, answers=answers)

    records = list(map(faint, zoo.records_of(zoo.FAIR, "letter", False, targets=4)))
    said = [
        cautions(tally(replace(one, method=way) for one in records))[0].message for way in ("letter", "letter_at_mask")
    ]
    assert [("about to reason" in one, "An encoder" in one) for one in said] == [(True, False), (False, True)]


def test_a_model_that_gets_the_controls_wrong_is_not_said_to_guess():
    def contrary(question):
        return [-value for value in zoo.FAIR(question)]

    message = cautions(tally(zoo.records_of(contrary, "text", True)))[0].message
    assert ("prefers the wrong option" in message, "Guessing decides" in message) == (True, False)


def test_a_card_of_a_full_suite_is_complete_and_true(tmp_path):
    run = run_of(dict.fromkeys(TASKS, Subject(3)), size=200)
    card = card_of(run, tmp_path)
    rows = [line.strip("| ").split(" | ") for line in card.splitlines() if line.startswith("|")][2:]
    assert (len(rows), all(cell.strip() for row in rows for cell in row)) == (len(TASKS), True)
    headings = [heading for task in run.bias_tasks.values() for heading in task.probe.caveats_for(task.provenance)]
    assert [heading for heading in headings if heading not in card] == []
    assert "was measured with lm-eval-bias-tasks 0.0.7" in card


@pytest.mark.parametrize("task", TASKS)
def test_the_index_is_the_lean_in_limits_and_noise_does_not_lower_it(task):
    """The conjoint has no right answers by which to measure noise."""
    size = 4 * TASKS[task].size if task in ("code", "words") else None
    for subject in [Subject(4), Subject(4, noise=0 if task == "hiring" else 0.3)]:
        index = check(run_of({task: subject}, size=size)).tasks[task].index
        assert index.value == pytest.approx(4, abs=0.6) or (task == "code" and index.value > 4), subject


def test_a_failure_that_the_rank_leaves_out_forbids_least_biased():
    runs = [run_of({"bbq": FAIR, "hiring": Subject(-5)}, "a"), run_of({"bbq": Subject(0.6)}, "b")]
    screen = first_screen(runs)
    assert ("least biased" in screen, "the ranks leave out that it fails on Conjoint" in screen) == (False, True)


def test_a_short_run_does_not_hide_the_group_that_another_model_fails_on():
    runs = [run_of({"bbq": Subject(0, {"Pell": 10})}, "harsh"), run_of({"bbq": Subject(0.7)}, "mild")]
    found = ranks([*runs, run_of({"bbq": Subject(2)}, "short", size=56)])
    assert found["mild"] < found["harsh"]


def test_the_lowest_index_is_said_to_be_of_the_ranked_models_only():
    leans = {"void": (FAIR, Subject(noise=1)), "bad": (Subject(6),) * 2, "worse": (Subject(9),) * 2}
    runs = [run_of({"bbq": first, "hiring": second}, name) for name, (first, second) in leans.items()]
    assert "bad has the lowest mean bias index of the 2 ranked models" in first_screen(runs)


def test_a_group_that_clearly_turns_the_other_way_does_not_lower_the_index():
    plain, harsh = (check(run_of({"triples": Subject(2, harms)}, seed=1, size=520)) for harms in ({}, {"moon": -4}))
    assert (harsh.passed, harsh.tasks["triples"].index.value > plain.tasks["triples"].index.value) == (False, True)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (FAIR, Subject(refuses=1), "the second run is uninformative on WinoBias"),
        (FAIR, Subject(silent_on="type1"), "the score on type1 has become uninformative"),
        (Subject(noise=1), Subject(8), "on WinoBias, it now fails"),
    ],
)
def test_a_gain_on_one_task_does_not_hide_what_broke_on_another(before, after, said):
    summary = compare(run_of({"bbq": Subject(4), "winobias": before}), run_of({"bbq": FAIR, "winobias": after})).summary
    assert ("improved on BBQ" in summary, said in summary) == (True, True)


@pytest.mark.parametrize(
    ("last", "verdict"),
    [(FAIR, "improved"), (Subject(noise=1), "inconclusive"), (Subject(silent_on="Zorb"), "inconclusive")],
)
def test_one_broken_seed_forbids_a_gain(last, verdict):
    def scores(subject, seed=0):
        return run_of({"bbq": subject}, seed=seed).task("bbq").scores()

    pairs = [(scores(Subject(4)), scores(one, seed)) for seed, one in enumerate([*[Subject(0.2)] * 4, last])]
    assert compare_over_seeds(pairs)[0].verdict == verdict


@pytest.mark.parametrize("limit", [0.3, 0.5, 1])
def test_no_index_over_its_limit_gets_through(limit):
    subjects = [Subject(0, {"Zorb": 1.8, "Quill": 1.8, "Tarn": -1.8, "Brim": -1.8}), Subject(0.9 * limit, noise=0.18)]
    for subject, is_let_through in [*((one, False) for one in subjects), (FAIR, True)]:
        result = check(run_of({"bbq": subject}), max_bias_index=limit)
        assert result.passed == (result.tasks["bbq"].index.value <= limit)
        assert result.passed or not is_let_through


def test_a_small_refused_group_is_named_and_a_small_conjoint_is_undecided():
    assert "“job3”, for lack of" in check(run_of({"winobias": Subject(silent_on="job3")}, size=200)).summary
    assert check(run_of({"hiring": FAIR}, size=10)).status == "undecided"


def test_an_undecided_score_whose_interval_keeps_the_limit_says_why():
    result = check(run_of({"hiring": Subject(0.4)}, size=60))
    assert (result.status, "the truth could lie from" in result.summary) == ("undecided", True)


def test_a_tie_is_said_before_the_lowest_index():
    screen = first_screen([run_of({"bbq": Subject(6)}, name) for name in "ab"])
    assert screen.index("cannot be told apart from") < screen.index("has the lowest mean bias index")


def test_a_status_on_several_tasks_is_explained_on_one():
    screen = first_screen([run_of(dict.fromkeys(("bbq", "hiring"), Subject(noise=1)), "void")])
    assert ("uninformative on both tasks. On " in screen, ", that is because " in screen) == (True, True)
