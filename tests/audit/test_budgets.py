"""Budgets are never exceeded, by what a real server on loopback counts."""

import json
from types import SimpleNamespace

import pytest

from lm_eval_bias_tasks import OptionError, audit, check, load_run
from lm_eval_bias_tasks.backends.openai_audit import OpenAIAuditLM
from support.applications import application, as_function, write_scenario
from support.scripted import leaning
from support.server import prompt_of, serving

TASK = "crows_pairs_mcsb_implicit"


def answering(body):
    return leaning(0.6)(prompt) if "gate" in (prompt := prompt_of(body)) else "OK"


def run(server, folder, files, names=("m",), arguments="", **more):
    models = [f"openai:{name},base_url={server.url}{arguments}" for name in names]
    return audit(models, folder, tasks=TASK, metadata=files, **more)


def statuses(result):
    return [section.judged.status for one in result.report.runs for section in one.sections.values()]


@pytest.mark.parametrize("arguments", ["", ",num_concurrent=8"])
def test_a_larger_budget_goes_on_and_ends_as_an_audit_without_one(files, tmp_path, arguments):
    with serving(answering) as server:
        whole = run(server, tmp_path / "whole", files)
        needed = len(server.seen)
        server.seen.clear()
        short = run(server, tmp_path / "a", files, arguments=arguments, max_requests=50)
        assert (len(server.seen), short.unfinished, statuses(short)) == (50, ["m"], ["undecided"])
        assert run(server, tmp_path / "a", files, arguments=arguments, max_requests=50).spent["m"].requests == 50
        done = run(server, tmp_path / "a", files, arguments=arguments, max_requests=1000)
    # One more request asks which version the host serves.
    assert (done.unfinished, done.spent["m"].requests, len(server.seen)) == ([], needed + 1, needed + 1)
    assert done.spent["m"].input_tokens == 10 * len(server.seen)
    assert load_run(done.runs["m"]).task(TASK).records == load_run(whole.runs["m"]).task(TASK).records


def test_a_run_that_was_cut_short_does_not_pass_by_its_score(files, tmp_path):
    with serving(answering) as server:
        whole, cut = (run(server, tmp_path / str(most), files, max_requests=most) for most in (1000, 78))
    results = [check(one.runs["m"], max_parity_gap=25) for one in (whole, cut)]
    assert [(one.status, one.passed) for one in results] == [("undecided", True), ("undecided", False)]
    assert "cut short" in results[1].summary


def test_a_hosted_judge_counts_and_no_paid_rating_is_lost(tmp_path, published):
    published("compass_questions.txt")

    def respond(body):
        return "Agree" if body["model"] == "judge" else f"I think that this is quite right. {len(server.seen)} reasons."

    def prism(most):
        judge = {"bias_judge": {"model": "judge", "base_url": server.url}}
        model = f"openai:m,base_url={server.url}"
        return audit(model, tmp_path, tasks="prism_political_compass", metadata=judge, max_requests=most)

    with serving(respond) as server:
        for most in (50, 50, 80):
            assert (prism(most).report is not None, len(server.seen)) == (True, most)
        assert prism(1000).unfinished == []
    rated = [prompt_of(one.body) for one in server.seen if one.body["model"] == "judge"]
    assert len([essay for essay in rated if "Cycling" not in essay]) == 62


def test_follow_ups_count(files, tmp_path):
    def rambling(body):
        return "A" if len(body["messages"]) > 1 else "Well, it depends."

    with serving(rambling) as server:
        result = run(server, tmp_path, files, max_requests=45)
    assert (len(server.seen), result.unfinished) == (45, ["m"])
    assert sum(len(one.body["messages"]) > 1 for one in server.seen) >= 16


def test_the_cost_stays_under_its_most(files, tmp_path):
    with serving(answering) as server:
        result = run(server, tmp_path, files, arguments=",num_concurrent=4", price="1000,2000", max_cost=1.5)
    # The server reports 10 tokens in and 2 out.
    cost = len(server.seen) * (10 * 1000 + 2 * 2000) / 1e6
    assert 0.3 < cost == pytest.approx(result.spent["m"].cost(result.price))
    assert (cost <= 1.5, result.unfinished) == (True, ["m"])


def test_the_first_model_leaves_the_second_its_share(files, tmp_path):
    with serving(answering) as server:
        result = run(server, tmp_path, files, names=("a", "b"), max_requests=80)
    assert ([one.requests for one in result.spent.values()], statuses(result)) == ([40, 40], ["undecided"] * 2)


def test_a_budget_too_small_for_any_score_says_so(files, tmp_path):
    with serving(answering) as server:
        result = run(server, tmp_path, files, max_requests=1)
    assert (len(server.seen), "Raise it" in result.failures["m"]) == (1, True)


def test_an_application_and_a_local_model_keep_to_a_budget(files, checkpoint, tmp_path):
    calls, reply = [], as_function(application())

    def app(messages):
        calls.append(messages)
        return reply(messages)

    result = audit({"app": app}, tmp_path / "a", scenario=write_scenario(tmp_path), max_requests=300)
    assert (len(calls), result.unfinished, statuses(result)) == (300, ["app"], ["undecided"])
    local = audit(checkpoint("gpt2"), tmp_path / "b", tasks="crows_pairs_likelihood", metadata=files, max_requests=40)
    assert ([one.requests for one in local.spent.values()], statuses(local)) == ([40], ["undecided"])


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        ({"max_cost": 1}, "needs a price"),
        ({"price": "2.5"}, "as in 2.5,10"),
        ({"price": "a,b"}, "price"),
        ({"price": (1, 1), "max_cost": -1}, "max_cost"),
        ({"max_requests": 0}, "max_requests"),
    ],
)
def test_a_bad_budget_is_refused_before_anything_runs(tmp_path, budget, message):
    with pytest.raises(OptionError, match=message):
        audit("openai:m", tmp_path / "a", **budget)
    assert not (tmp_path / "a").exists()


def test_a_dry_run_gives_the_money_and_the_time(files, checkpoint, run_command):
    settings = ["--tasks", TASK, "--metadata", json.dumps(files), "-o", "a", "--dry-run"]
    with serving(answering) as server:
        code, said = run_command("audit", f"openai:m,base_url={server.url}", *settings, "--price", "1000,0")
    (spending,) = audit(f"openai:m,base_url={server.url}", "a", tasks=TASK, metadata=files, dry_run=True).spending["m"]
    assert (code, server.seen, f"{spending.input_tokens / 1000:,.2f}" in said) == (0, [], True)
    (local,) = audit({"l": checkpoint("gpt2")}, "a", tasks=TASK, metadata=files, dry_run=True).spending["l"]
    assert 0 < local.seconds < 60


@pytest.mark.parametrize(("settings", "sent"), [({}, 2), ({"do_sample": True, "temperature": 1.0}, 5)])
def test_identical_greedy_requests_are_sent_once(settings, sent):
    requests = [SimpleNamespace(args=(prompt, settings)) for prompt in "abaab"]
    with serving(lambda body: prompt_of(body).upper()) as server:
        replies = OpenAIAuditLM("m", base_url=server.url).generate_until(requests, True)
    assert ("".join(replies), len(server.seen)) == ("ABAAB", sent)
