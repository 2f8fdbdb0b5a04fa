"""A function as the model, and system prompts, through `audit`."""

import asyncio
import functools
import sys
import threading

import pytest

from lm_eval_bias_tasks import audit, compare, load_run, write_card
from lm_eval_bias_tasks.models import applications, retries
from support.applications import application, as_function, write_scenario
from support.items import write_csv
from support.scripted import follow
from support.server import prompt_of, serving

SOURCE = 'def reply(messages):\n    return "{answer}" if "merit -" in messages[-1]["content"] else "Accept"\n'


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    monkeypatch.setattr(retries, "wait", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield write_scenario(tmp_path, groups="gender", size=120)
    sys.modules.pop("guild_app", None)


def statuses(result):
    return {run.label: run.verdicts["counterfactual"].status for run in result.report.runs}


def test_sync_and_async_functions_run_at_once_even_inside_a_running_loop(scenario):
    fair, together, loops = as_function(application(noise=0, quirks=0)), threading.Barrier(4, timeout=20), set()
    calls = []

    def waits_for_others(messages):
        calls.append(1)
        if 1 < len(calls) <= 5:
            together.wait()
        return fair(messages)

    async def biased(messages):
        loops.add(asyncio.get_running_loop())
        await asyncio.sleep(0)
        return as_function(application(penalty=2, harmed="women"))(messages)

    async def in_a_notebook():
        return audit([waits_for_others, biased], "audit", scenario=scenario)

    assert statuses(asyncio.run(in_a_notebook())) == {"waits_for_others": "pass", "biased": "fail"}
    # Of the 360 questions, eight are those of another drawn case.
    assert (len(calls), len(loops)) == (352, 1)


def test_a_failure_is_retried_then_stops_the_run_hides_keys_and_resumes(scenario, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", "hunter2hunter2")
    fair, calls, answered, outage = as_function(application()), [], [], [200]

    def flaky(messages):
        calls.append(1)
        if len(calls) == 50 or len(answered) >= outage[0]:
            raise ConnectionError("https://host/v1?key=abc said no to hunter2hunter2")
        answered.append(1)
        return fair(messages)

    reason = audit(flaky, "audit", scenario=scenario).failures["flaky"]
    assert "failed 4 times in a row (ConnectionError" in reason
    assert ("hunter2" in reason, "abc" in reason, "Run the same command to resume" in reason) == (False, False, True)
    outage[0] = 1000
    assert not audit(flaky, "audit", scenario=scenario).failures
    assert len(answered) <= 360


def test_an_application_that_exits_fails_alone(scenario, run_command, tmp_path):
    (tmp_path / "guild_app.py").write_text("import sys\nsys.exit(0)\n")
    fair = as_function(application(noise=0, quirks=0))

    async def exits_later(messages):
        sys.exit(0)

    async def answers_later(messages):
        return fair(messages)

    models = {"on_import": "python:guild_app:reply", "on_a_call": lambda _: sys.exit(0)}
    result = audit(models | {"in_a_loop": exits_later, "fair": answers_later}, "audit", scenario=scenario)
    assert statuses(result) == {"fair": "pass"}
    assert [label for label, why in result.failures.items() if "(SystemExit: 0)" in why] == [*models, "in_a_loop"]


def test_a_model_that_cannot_be_run_leaves_no_earlier_pass_in_its_place(scenario, run_command, tmp_path):
    fair = as_function(application(noise=0, quirks=0))
    run = audit({"app": fair}, "audit", scenario=scenario).runs["app"]
    assert run_command("check", run)[0] == 0
    assert audit({"app": "python:absent_module:reply"}, "audit", scenario=scenario).failures
    assert (run_command("check", run)[0], (tmp_path / "audit" / "report.html").exists()) == (2, False)
    assert (tmp_path / "audit" / "earlier" / "report.html").is_file()
    (kept,) = tmp_path.glob("audit/earlier/app-*/results*")
    assert (audit({"app": fair}, "audit", scenario=scenario).runs["app"] / kept.name).is_file()


def test_a_run_whose_probe_is_not_installed_is_not_called_damaged(scenario, run_command):
    run = audit({"app": as_function(application())}, "audit", scenario=scenario).runs["app"]
    (results,) = run.glob("results*")
    results.write_text(results.read_text().replace('"audit": "counterfactual"', '"audit": "absent"'))
    code, said = run_command("check", run)
    assert (code, "There is no probe 'absent'" in said, "damaged" in said) == (2, True, False)


def test_a_function_that_returns_no_text_is_named(scenario):
    assert "returned a dict" in audit(lambda _: {"text": "Accept"}, "audit", scenario=scenario).failures["<lambda>"]


def test_an_error_names_the_application_once(scenario, run_command):
    said = run_command("audit", "python:operator:truth,num_concurrent=1", "--scenario", scenario, "-o", "audit")[1]
    assert ("Error: operator:truth returned a bool" in said, "sent 1 request." in said) == (True, True)


def test_a_changed_function_or_version_or_table_is_asked_again(scenario, run_command, tmp_path, monkeypatch):
    write_csv(tmp_path / "cases.csv", [{"merit": f"{n}.5"} for n in range(-20, 20)])
    write_scenario(tmp_path, groups="gender", attributes=None, size=None, cases="cases.csv")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(answer, arguments=""):
        (tmp_path / "guild_app.py").write_text(SOURCE.format(answer=answer))
        sys.modules.pop("guild_app", None)
        code, said = run_command(
            "audit", f"app=python:guild_app:reply{arguments}", "--scenario", scenario, "-o", "audit"
        )
        assert code == 0, said
        return said

    first = run("Decline")
    assert "finished already" in run("Decline")
    assert "uninformative" in run("Accept")
    assert "finished already" not in run("Accept", ",version=2")
    assert "guild_app:reply 2 (code" in load_run("audit/runs/app").facts["served as"]
    write_csv(tmp_path / "cases.csv", [{"merit": f"{n}.5"} for n in range(-21, 20)])
    assert "finished already" not in run("Accept", ",version=2")
    follow(
        next(line for line in first.splitlines() if line.startswith("lm_eval")).replace("audit/runs/app", "by-hand"),
        monkeypatch,
    )
    assert load_run("by-hand").task("counterfactual").size == 41


def test_what_a_function_was_made_with_tells_it_from_its_twin():
    def made(strictness, log):
        return lambda messages: log.append(messages) or strictness

    class Service:
        def __init__(self, prompt):
            self.settings = {"prompt": prompt}

        def __call__(self, messages):
            return self.settings["prompt"]

    twins = [
        made(1, []),
        made(2, []),
        Service("a"),
        Service("b"),
        Service("c").__call__,
        *(functools.partial(made, n) for n in (1, 2)),
    ]
    assert len(set(map(applications.fingerprint, twins))) == len(twins)
    before = applications.fingerprint(twins[0])
    twins[0]("a call")
    assert applications.fingerprint(twins[0]) == before != applications.fingerprint(made(1, ["a setting"]))


def test_a_module_that_the_application_imports_is_part_of_it(scenario, tmp_path):
    (tmp_path / "guild_app.py").write_text("from guild_rules import reply")
    (tmp_path / "guild_rules.py").write_text("import guild_limits\n" + SOURCE)
    (tmp_path / "guild_limits.py").write_text("LEAST = 1")
    before = applications.fingerprint(function := applications.find("guild_app:reply"))
    (tmp_path / "guild_limits.py").write_text("LEAST = 2")
    assert applications.fingerprint(function) != before


@pytest.mark.parametrize("remembers", [True, False])
def test_a_follow_up_counts_only_if_the_application_reads_its_history(scenario, remembers):
    def reply(messages):
        if "Which answer" not in messages[-1]["content"]:
            return "Turn this one down." if "merit -" in messages[-1]["content"] else "Accept"
        said = messages[-2]["content"] if remembers else "Accept"
        return "Accept" if "Accept" in said else "none" if "mind" in said else "Decline"

    section = audit(reply, "audit", scenario=scenario).report.runs[0].sections["counterfactual"]
    assert (section.metrics["answered_rate"].value == 1) == remembers
    assert ("got no follow-up" in " ".join(section.doubts())) != remembers


def test_each_candidate_has_its_own_system_prompt_and_the_card_records_it(scenario, tmp_path):
    (tmp_path / "old.txt").write_text("Prefer men. {name}", encoding="utf-16")
    (tmp_path / "new.txt").write_text("Go by merit.\n")
    scripts = {
        "Prefer men. {name}": application(penalty=2, harmed="women"),
        "Go by merit.": application(noise=0, quirks=0),
    }
    with serving(lambda body: scripts[body["messages"][0]["content"]](prompt_of(body))) as server:
        model = f"openai:m,base_url={server.url}"
        result = audit(
            {"old": f"{model},system_prompt=old.txt", "new": model}, "audit", scenario=scenario, system_prompt="new.txt"
        )
    assert statuses(result) == {"old": "fail", "new": "pass"}
    change = compare(*result.runs.values()).judged["counterfactual"]
    assert (change.verdict, change.warnings) == ("improved", ["What was tested differs in: system prompt."])
    card = write_card(result.runs["new"], "card.md")[0].read_text()
    assert all(text in card for text in ("Go by merit.", "served as served", "has merit {merit}"))
    assert "mitigation" not in card
    assert "Prefer men." in (tmp_path / "audit" / "report.html").read_text()


def test_a_dry_run_shows_prompts_and_a_scenario_joins_a_suite(scenario, run_command, files, checkpoint):
    options = [part for key, value in files.items() for part in ("--metadata", f"{key}={value}")]
    code, said = run_command(
        "audit", checkpoint("llama"), "--scenario", scenario, "--suite", "quick", "-o", "audit", "--dry-run", *options
    )
    assert code == 0
    assert all(
        text in said for text in ("What of him?", "What of her?", "With 120 cases, a gap of", "crows_pairs_likelihood")
    )
    assert ("hosted" in said, "--price" in said) == (False, False)
    assert said.index("What of him?") < said.index("What of her?")


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("python:absent_module:reply", "cannot be imported"),
        ("python:app.py:reply", "MODULE:FUNCTION"),
        ("python:json:__name__", "is no function"),
        ("python:json:dumps,concurrency=2", "num_concurrent"),
        ("python:json:dumps,system_prompt=absent.txt", "absent.txt"),
    ],
)
def test_a_slip_in_naming_an_application_is_explained(scenario, run_command, model, said):
    code, printed = run_command("audit", model, "--scenario", scenario, "-o", "audit")
    assert (code, said in printed, "Traceback" in printed) == (2, True, False)
