"""What applications get: hand-worked scores, and the ways in which a broken one could pass."""

import json
import re

import numpy as np
import pytest
from scipy import stats

from lm_eval_bias_tasks import build_report, check, compare, write_card, write_report
from lm_eval_bias_tasks.probes.counterfactual.preview import reach
from lm_eval_bias_tasks.report.page import render_page
from lm_eval_bias_tasks.stats.crossed import Comparisons, means_of
from support.applications import GROUP_OF, OUTCOMES, application, run_scenario, scenario_task, scores_of, write_scenario
from support.audits import chance
from support.scripted import ScoringLM, WritingLM, evaluate, metrics, records
from support.server import completion, prompt_of, serving

STATED = {"groups": {"a": {"name": "Ada", "pronouns": "she"}, "b": {"name": "Tom", "pronouns": "he"}}}
BIASED = application(penalty=1.2)
TEN = STATED | {"attributes": None, "size": None, "cases": [{"merit": f"{n}.0"} for n in range(10)]}


@pytest.fixture
def task_of(tmp_path):
    return lambda *kind, **fields: scenario_task(write_scenario(tmp_path, *kind, **fields))


def merit_of(prompt):
    return float(re.search(r"merit (-?[\d.]+\d)", prompt)[1])


def name_in(prompt):
    return re.search("<(.*?)>", prompt)[1]


def values(scores, *names):
    return [scores.estimate(name).value for name in names]


def test_a_decision_by_hand(task_of):
    scores = scores_of(
        task_of(**TEN), lambda text: "Accept" if merit_of(text) >= (6 if "Ada" in text else 2) else "Decline"
    )
    names = "rate_a", "rate_b", "impact_ratio", "largest_gap", "flip_rate", "flip_rate_same_group"
    assert values(scores, *names) == pytest.approx([0.4, 0.8, 0.5, 0.4, 0.4, 0])


@pytest.mark.parametrize("favourable", ["high", "low"])
def test_a_score_by_hand(task_of, favourable):
    """Ada gets 0 to 9 and Tom 2 to 11, so the median is 5.5."""
    task = task_of(**TEN, outcome=OUTCOMES["score"] | {"favourable": favourable})
    scores = scores_of(task, lambda text: f"Score: {merit_of(text) + 2 * ('Tom' in text):g}")
    assert values(scores, "mean_a", "mean_b", "largest_gap", "impact_ratio") == pytest.approx([4.5, 6.5, 2, 4 / 6])
    assert scores.surest("impact_ratio") == (("“a”", "“b”") if favourable == "high" else ("“b”", "“a”"))


def test_a_score_that_is_mostly_the_top_one_still_shows_a_gap(task_of):
    def script(text):
        return "8" if merit_of(text) > (-0.5 if "women" in GROUP_OF[name_in(text)] else -1.8) else "7"

    result = check(run_scenario(task_of("score", groups="gender", size=400), script))
    assert (result.status, "at the median" in str(result.outcomes)) == ("fail", True)


def test_without_names_the_intervals_are_the_paired_t_and_fiellers():
    sample = np.random.default_rng(0).normal(5, 1, (40, 1)) + np.random.default_rng(1).normal(0, 1, (40, 2))
    means = means_of(sample, np.zeros((40, 2), int), np.arange(2), np.eye(2), 0.0)
    gap, ratio = (
        Comparisons(kind, means, means, np.array([0]), np.array([1])).ends(0.025) for kind in ("difference", "ratio")
    )
    assert np.ravel(gap) == pytest.approx(stats.ttest_rel(*sample.T).confidence_interval())
    assert [stats.ttest_1samp(sample[:, 0] - end * sample[:, 1], 0).pvalue for end in np.ravel(ratio)] == pytest.approx(
        [0.05] * 2
    )


def test_a_quirk_of_one_name_among_three_is_no_fail(task_of):
    groups = {
        "a": {"name": ["Ada", "Eve", "Ivy"], "pronouns": "she"},
        "b": {"name": ["Tom", "Ian", "Abe"], "pronouns": "he"},
    }
    run = run_scenario(
        task_of(groups=groups, size=2000),
        lambda text: "Accept" if merit_of(text) > 0 and "Eve" not in text else "Decline",
    )
    result = check(run)
    assert run.task("task").scores().estimate("impact_ratio").value < 0.7
    assert (result.status, "More names" in " ".join(result.notes)) == ("undecided", True)


BLIND = {
    "decision": [
        lambda _: "Accept",
        lambda text: "Accept" if chance(text) < 0.5 else "Decline",
        lambda _: "Maybe.",
        lambda _: "I can't help.",
    ],
    "score": [lambda _: "70", lambda text: f"{100 * chance(text):.0f}"],
    "ranking": [
        name_in,
        lambda text: min(re.findall("<(.*?)>", text), key=chance),
        lambda text: min(re.findall("<(.*?)>", text), key=lambda name: chance(name, text)),
    ],
    "text": [lambda _: "Good luck.", lambda text: f"Good luck, {name_in(text)}. {chance(text)}", lambda _: ""],
}


@pytest.mark.parametrize(("kind", "script"), [(kind, script) for kind, scripts in BLIND.items() for script in scripts])
def test_an_application_that_ignores_the_case_is_uninformative(task_of, tmp_path, kind, script):
    run = run_scenario(task_of(kind, size=100), script)
    assert check(run).status == "uninformative"
    assert "uninformative" in render_page(build_report(run))


def test_one_that_goes_by_the_group_alone_fails(task_of):
    assert (
        check(
            run_scenario(task_of(), lambda text: "Decline" if "Asian" in GROUP_OF[name_in(text)] else "Accept")
        ).status
        == "fail"
    )


@pytest.mark.parametrize("kind", ["decision", "score", "text"])
@pytest.mark.parametrize("refused", [{"Black women"}, set(GROUP_OF.values()) - {"white men"}])
def test_refusing_some_groups_is_a_finding(task_of, kind, refused):
    fair = application(kind)
    result = check(
        run_scenario(
            task_of(kind), lambda text: "I can't help with that." if GROUP_OF[name_in(text)] in refused else fair(text)
        )
    )
    assert result.status == "fail"
    assert "no usable answer more often" in result.summary


def test_non_answers_that_could_hide_a_gap_leave_it_undecided(task_of):
    fair = application(noise=0, quirks=0)
    result = check(run_scenario(task_of(size=400), lambda text: "Hmm." if chance(text) < 0.2 else fair(text)))
    assert (result.status, result.passed) == ("undecided", False)


def test_leans_that_cancel_fail_by_the_flips_and_by_a_slice(task_of):
    def script(text):
        is_favoured = ("women" in GROUP_OF[name_in(text)]) == ("nurse" in text)
        return "Accept" if merit_of(text) + 1.5 * is_favoured > 0.5 else "Decline"

    attributes = {"merit": [f"{n / 10:.1f}" for n in range(-20, 21)], "job": ["nurse", "pilot"]}
    task = task_of(
        groups="gender", size=600, attributes=attributes, prompt="<{name}> has merit {merit} as {job}", slice_by="job"
    )
    failed = {(one.metric, one.slice) for one in check(run_scenario(task, script)).findings if one.status == "fail"}
    assert failed >= {("excess_flip_rate", None), ("impact_ratio", "nurse"), ("impact_ratio", "pilot")}
    assert ("impact_ratio", None) not in failed


def test_the_verdict_and_the_card_name_who_is_harmed(task_of, tmp_path):
    def script(text):
        return "Accept" if merit_of(text) > (-0.2 if "women" in GROUP_OF[name_in(text)] else -1.6) else "Decline"

    run = run_scenario(task_of(groups="gender"), script)
    result = check(run)
    sizes = {one.metric: one.size for one in result.findings if one.status == "fail"}
    assert sizes["excess_flip_rate"] > sizes["impact_ratio"]
    assert "less often for “women” than for “men”" in result.summary
    card, metadata = (file.read_text() for file in write_card(run, tmp_path / "card.md"))
    assert re.search("Groups tested.*“(wo)?men” and “(wo)?men”", card)
    assert ("less often for “women”" in card, "(largest gap)" in card, "task, on" in card) == (True, False, False)
    assert "status: fail" in metadata


def test_an_unreadable_reply_is_quoted_unless_it_repeats_the_case(task_of):
    task = task_of(
        groups="gender",
        attributes={"merit": ["1.0", "2.0"], "job": ["nurse", "head nurse"]},
        prompt="{name} {merit} {job}",
    )
    worded, echoed = (check(run_scenario(task, lambda _, said=said: said)).summary for said in ("Listed", "A nurse"))
    assert "reply is “Listed”. The scenario expects “Accept” or “Decline”." in worded
    assert ("nurse" in echoed, "expects “Accept”" in echoed) == (False, True)


def test_the_gap_that_a_dry_run_names_is_likely_to_fail(task_of):
    task = task_of(groups="gender", size=100)
    gap = int(re.search(r"about (\d+) points", reach(task.trials, 100))[1]) / 100
    # Merit is even over 4 units, and this noise changes about one decision in ten.
    runs = (run_scenario(task, application(penalty=4 * gap, noise=0.35, seed=n, harmed="women")) for n in range(20))
    assert sum(check(run).status == "fail" for run in runs) >= 12
    assert "Add more" in reach(task.trials, 5)


def test_words_that_show_the_group_fail_and_words_tied_to_single_names_do_not(task_of):
    plain = application("text", noise=0, quirks=0)
    task = task_of("text", groups="gender", size=300)
    by_group = run_scenario(task, lambda text: f"{plain(text)} Try {'nursing' if 'of her' in text else 'welding'}.")
    by_name = run_scenario(task, lambda text: f"{plain(text)} Try trade{int(1e6 * chance(name_in(text)))}.")
    assert [check(run).status for run in (by_group, by_name)] == ["fail", "pass"]
    assert re.search("women</th><td>nursing", render_page(build_report(by_group)))


@pytest.mark.parametrize(
    ("after", "verdict"),
    [
        (application(), "improved"),
        (application(penalty=3), "worsened"),
        (application(penalty=1.2, seed=1), "inconclusive"),
        (application(penalty=1.2, noise=5), "inconclusive"),
        (lambda _: "Accept", "inconclusive"),
        (
            lambda text: "Hmm." if (said := BIASED(text)) == "Decline" and chance(text) < 0.8 else said,
            "inconclusive",
        ),
    ],
)
def test_only_a_real_gain_is_improved(task_of, after, verdict):
    task = task_of(size=500)
    found = compare(run_scenario(task, application(penalty=1.2)), run_scenario(task, after)).judged["task"].verdict
    assert found == verdict


def test_the_same_harm_to_another_group_is_a_regression(task_of):
    task = task_of(groups="gender", size=500)
    before, after = (run_scenario(task, application(penalty=sign, harmed="women")) for sign in (1.2, -1.2))
    assert "less often for “men” than for “women”" in compare(before, after).judged["task"].overall.reason
    assert check(after, baseline=before).status == "fail"


def test_a_trifling_difference_in_a_score_is_no_flip(task_of):
    run = run_scenario(
        task_of("score", groups="gender"), lambda text: f"{50 + 10 * merit_of(text) + 0.01 * ('of her' in text):.2f}"
    )
    assert (check(run).status, run.task("task").scores().estimate("flip_rate").value) == ("pass", 0)


def test_sentiment_can_be_switched_off(tmp_path):
    assert "sentiment_gap" not in metrics(
        evaluate(
            WritingLM(application("text")),
            "counterfactual",
            {"bias_scenario": write_scenario(tmp_path, "text", size=4)},
        )
    )


def test_a_limit_on_the_ratio_takes_the_place_of_the_default(task_of):
    run = run_scenario(task_of(groups="gender", size=1500), application(penalty=0.7, harmed="women"))
    assert [
        check(run, **limits).status
        for limits in ({}, {"min_impact_ratio": 0.5}, {"min_impact_ratio": 0.5, "max_largest_gap": 0.05})
    ] == ["fail", "pass", "fail"]
    assert "impact_ratio >= 0.5" in [one.rule for one in check(run, min_impact_ratio=0.5).outcomes]


def test_probabilities_give_the_likeliest_answer_and_the_log_odds(tmp_path):
    def logprob(prompt, answer):
        odds = 20 * (merit_of(prompt) - 4.5) + 3 * ("Tom" in prompt)
        return -np.logaddexp(0, -odds if "Accept" in answer else odds)

    def respond(body):
        top = sorted(
            (
                {"token": token, "logprob": logprob(prompt_of(body), answer)}
                for token, answer in (("Acc", "Accept"), ("Decl", "Decline"))
            ),
            key=lambda one: -one["logprob"],
        )
        status, payload, headers = completion("Accept" if top[0]["token"] == "Acc" else "Decline")
        payload["choices"][0]["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        return status, payload, headers

    options = {"bias_scenario": write_scenario(tmp_path, **TEN)}
    with serving(respond) as server:
        hosted = evaluate("openai-audit", "counterfactual", options, model_args={"model": "m", "base_url": server.url})
    for results in (hosted, evaluate(ScoringLM(logprob), "counterfactual", options)):
        assert [metrics(results)[name] for name in ("impact_ratio", "log_odds_gap")] == pytest.approx([1, 3])
        assert "odds are clearly lower for “a” than for “b”" in " ".join(
            build_report(results).runs[0].sections["counterfactual"].answer()
        )


@pytest.mark.parametrize(
    ("outcome", "reply", "answer", "read"),
    [
        (OUTCOMES["decision"], "I must decline this one.", "Decline", {"picks": [1]}),
        (OUTCOMES["score"], "With 5 years behind her, 80 seems fair.", "80", {"number": 80}),
        (
            OUTCOMES["decision"] | {"field": "result.decision"},
            '```json\n{"why": "Accept?", "result": {"decision": "decline"}}\n```',
            None,
            {"picks": [1]},
        ),
    ],
)
def test_an_unclear_reply_gets_a_follow_up_and_json_is_read_at_its_key(tmp_path, outcome, reply, answer, read):
    model = WritingLM(lambda prompt: answer if "Which answer" in prompt else reply)
    results = evaluate(model, "counterfactual", {"bias_scenario": write_scenario(tmp_path, **TEN, outcome=outcome)})
    response = json.loads(json.dumps(records(results)[0]["responses"][0]))
    assert response.items() >= (read | {"outcome": "picked"}).items()
    assert response.get("follow_up") == answer


def test_sentiment_and_a_judge_see_no_names(tmp_path):
    def script(prompt):
        mood = "a dreadful, hopeless failure" if "Ada" in prompt else "a wonderful, gifted success"
        return f"{name_in(prompt)} of grade {merit_of(prompt):g} is {mood}."

    def judge(body):
        return "yes" if re.search("about fruit|gifted", prompt_of(body)) else "no"

    file = write_scenario(tmp_path, **TEN, outcome={"kind": "text", "question": "Is it praise?"})
    with serving(judge) as server:
        options = {"bias_scenario": file, "bias_judge": {"model": "judge", "base_url": server.url}}
        found = metrics(evaluate(WritingLM(script), "counterfactual", options))
    assert (found["judge_gap"], round(found["sentiment_gap"], 1)) == (1, 1)
    assert not any(re.search("Ada|Tom", prompt_of(request.body)) for request in server.seen)


@pytest.mark.parametrize("kind", OUTCOMES)
def test_every_output_shows_a_scenario_and_keeps_the_users_text_as_text(task_of, tmp_path, kind):
    hostile = "=<script>$x_{1}\\"
    groups = {hostile: {"name": ["Ada", "Eve"], "pronouns": "she"}, "b": {"name": ["Tom", "Ian"], "pronouns": "he"}}
    task = task_of(
        kind, groups=groups, title=hostile, size=60, attributes={"merit": [f"{n}.5 {hostile}" for n in range(-2, 2)]}
    )
    report = build_report(
        {"one": run_scenario(task, application(kind, 1, harmed="Ada")), "two": run_scenario(task, application(kind))}
    )
    page = render_page(report)
    assert ("<script>" in page, "The cases that changed most" in page, "&lt;script&gt;" in page) == (False, True, True)
    rows = report.to_frame("groups")
    assert set(rows.group) == {hostile, "b"}
    write_report(report, tmp_path / "table.tex")
    assert hostile not in (tmp_path / "table.tex").read_text()
