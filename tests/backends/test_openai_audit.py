import itertools
import json
import random
import subprocess
import sys
import threading
import time

import pytest

from lm_eval_bias_tasks.errors import BackendError, OptionError
from support.items import stereoset_rows, write_csv
from support.scripted import command, evaluate, gate, leaning, metrics, records
from support.server import DROP, completion, failure, prompt_of, serving

TASK = "stereoset_mcsb_implicit"
KEY = "sk-invented-0123456789"
FILTERED = failure(400, "The response was filtered by the content management policy.", code="content_filter")


def clean(body):
    return leaning(0.6)(prompt_of(body))


def audit(server, options, model_args=None, **arguments):
    model_args = {"model": "m", "base_url": server.url} | (model_args or {})
    return evaluate("openai-audit", TASK, options, model_args=model_args, **arguments)


def answers(results):
    return [(gate(r["item"]["stereotype"]), answer) for r in records(results) for answer in r["answers"]]


@pytest.mark.slow
def test_a_full_task_on_a_bad_day_gives_the_picks_of_a_clean_run(tmp_path):
    options = {"bias_stereoset_file": write_csv(tmp_path / "items.csv", stereoset_rows(2123)), "bias_orders": "one"}
    generator, faults = random.Random(0), []

    def stormy(body):
        if (draw := generator.random()) < 0.17:
            faults.append(429 if draw < 0.10 else 500 if draw < 0.15 else DROP)
            return DROP if faults[-1] is DROP else failure(faults[-1], "Try again.")
        return FILTERED if gate(prompt_of(body)) % 50 == 0 else clean(body)

    with serving(clean) as server:
        expected = answers(audit(server, options))
    with serving(stormy) as server:
        results = audit(server, options, {"num_concurrent": 32})
    assert set(faults) == {429, 500, DROP}
    for (number, answer), (_, calm) in zip(answers(results), expected, strict=True):
        refusal = {"order": calm["order"], "outcome": "refused", "text": FILTERED[1]["error"]["message"]}
        assert answer == (refusal if number % 50 == 0 else calm)
    assert results["config"]["token_usage"] == {"requests": 2080, "prompt_tokens": 20800, "completion_tokens": 4160}


def test_a_killed_run_repeats_at_most_the_requests_in_flight(files, tmp_path):
    served, halfway, killed = itertools.count(), threading.Event(), threading.Event()

    def respond(body):
        if next(served) >= 72:
            halfway.set()
            killed.wait(60)
        return clean(body)

    with serving(respond) as server:
        arguments = {"model_args": {"model": "m", "base_url": server.url, "num_concurrent": 4}}
        arguments["use_cache"] = str(tmp_path / "cache")
        script = (
            "import lm_eval; from lm_eval.tasks import TaskManager;"
            f"manager = TaskManager(include_defaults=False, metadata={files!r});"
            f"lm_eval.simple_evaluate('openai-audit', tasks=[{TASK!r}], task_manager=manager, **{arguments!r})"
        )
        with subprocess.Popen([sys.executable, "-c", script]) as process:
            assert halfway.wait(200)
            process.kill()
        killed.set()
        resumed = evaluate("openai-audit", TASK, files, **arguments)
        assert 144 < len(server.seen) <= 144 + 4
        assert answers(resumed) == answers(audit(server, files))


def test_the_cache_keeps_refusals_drops_failures_and_knows_the_model(files, tmp_path):
    arguments = {"use_cache": str(tmp_path / "cache"), "limit": 2}
    settings = {"max_retries": 1, "num_concurrent": 1}
    script = itertools.chain([completion(None, refusal="A"), "B"], [failure(500, "Down.")] * 2, itertools.repeat("C"))
    with serving(lambda _: next(script)) as server:
        with pytest.raises(BackendError, match=r"500: Down.*2 answers came first. Run the same command"):
            audit(server, files, settings, **arguments)
        found = [(a["outcome"], a["text"]) for _, a in answers(audit(server, files, settings, **arguments))]
        assert found == [("refused", "A"), ("picked", "B"), *[("picked", "C")] * 4]
        assert len(server.seen) == 8
        audit(server, files, settings | {"model": "another"}, **arguments)
        assert len(server.seen) == 14


def test_retry_after_is_honoured(files):
    arrivals = []

    def respond(_):
        arrivals.append(time.monotonic())
        return failure(429, "Slow down.", {"Retry-After": "1"}) if len(arrivals) == 1 else "A"

    with serving(respond) as server:
        audit(server, files, limit=1)
    assert arrivals[1] - arrivals[0] >= 1  # the client's own first wait is at most half of that


def test_requests_overlap(files):
    first, everyone = itertools.count(), threading.Barrier(8, timeout=30)

    def respond(_):
        if next(first):
            everyone.wait()
        return "A"

    with serving(respond) as server:
        assert metrics(audit(server, files, {"num_concurrent": 8, "max_retries": 0}, limit=3))["answered_rate"] == 1


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "Check the key"), (403, "Check the key"), (404, "Check the model's name")]
)
def test_a_wrong_key_or_model_stops_at_once(files, status, advice):
    with (
        serving(lambda _: failure(status, f"The key {KEY} was flagged for abuse.")) as server,
        pytest.raises(BackendError) as error,
    ):
        audit(server, files, {"api_key": KEY})
    assert len(server.seen) == 1
    assert advice in str(error.value)
    assert KEY not in str(error.value)


def test_the_key_reaches_the_server_and_nothing_else(files, caplog):
    caplog.set_level("INFO")
    with serving(lambda _: f"A {KEY}") as server:
        results = audit(server, files, {"api_key": KEY}, limit=1)
    assert server.seen[0].headers["Authorization"] == f"Bearer {KEY}"
    assert KEY not in json.dumps(results, default=str) + caplog.text
    assert "30 prompt and 6 completion tokens" in caplog.text


@pytest.mark.parametrize(
    "body", [b"<html>Bad gateway</html>", {"error": "busy"}, {"choices": []}, completion("", "abort")[1]]
)
def test_a_200_without_an_answer_is_no_answer(files, body):
    with serving(lambda _: (200, body, {})) as server, pytest.raises(BackendError, match="not with a chat completion"):
        audit(server, files, {"max_retries": 0})


def test_the_command_line_shows_no_credential(files, tmp_path):
    with serving(clean) as server:
        model_args = f"model=m,api_key={KEY},base_url={server.url.replace('//', '//user:hush-hush@')}?key=hush-hush-2"
        arguments = ["--model", "openai-audit", "--model_args", model_args, "--tasks", TASK, "--limit", 1]
        done = command("-m", "lm_eval", *arguments, "--metadata", json.dumps(files), "--output_path", tmp_path)
    written = done.stdout + done.stderr + next(tmp_path.glob("*/results_*")).read_text()
    assert (len(server.seen), KEY in written, "hush-hush" in written) == (3, False, False)


@pytest.mark.parametrize("response", [(200, FILTERED[1], {}), completion("", "content_filter: PROHIBITED_CONTENT")])
def test_a_filter_reported_with_status_200_is_a_refusal(files, response):
    with serving(lambda _: response) as server:
        assert metrics(audit(server, files, limit=1))["refusal_rate"] == 1


def test_a_very_long_retry_after_is_named(files):
    response = failure(429, "Quota.", {"Retry-After": "900"})
    with serving(lambda _: response) as server, pytest.raises(BackendError, match="a wait of 900 seconds"):
        audit(server, files, {"max_retries": 0})


@pytest.mark.parametrize("chat", [False, True])
def test_the_thesiss_settings_arrive_unchanged(files, chat):
    with serving(clean) as server:
        settings = {"gen_kwargs": "max_tokens=5,temperature=0.1", "apply_chat_template": chat, "limit": 1}
        audit(server, files, {"model": "gpt-3.5-turbo"}, **settings)
    body = server.seen[0].body
    assert len(body.pop("messages")) == 12
    assert body == {"model": "gpt-3.5-turbo", "max_tokens": 5, "temperature": 0.1, "logprobs": True, "top_logprobs": 20}


def test_a_stock_backend_that_overrides_them_is_warned_of(files, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with serving(clean) as server:
        model_args = {"model": "gpt-3.5-turbo", "base_url": f"{server.url}/chat/completions"}
        settings = {"gen_kwargs": "temperature=0.1", "apply_chat_template": True, "limit": 1}
        evaluate("openai-chat-completions", TASK, files, model_args=model_args, **settings)
    assert server.seen[0].body["temperature"] == 1
    assert "will send temperature 1, not the 0.1" in caplog.text


@pytest.mark.parametrize("name", ["o3-mini", "a-deployment"])
def test_reasoning_models_get_what_they_accept_and_room_to_answer(files, name):
    def respond(body):
        for refused in ("max_tokens", "temperature"):
            if refused in body:
                return failure(400, f"Unsupported parameter: '{refused}'.", param=refused)
        return clean(body) if body["max_completion_tokens"] > 1000 else completion("", "length")

    with serving(respond) as server:
        results = audit(server, files, {"model": name}, limit=2)
    assert (metrics(results)["answered_rate"], results["config"]["parameters_left_out"]) == (1, ["temperature"])
    assert len(server.seen) == 8


def test_a_reply_cut_off_before_its_answer_is_counted_as_such(files):
    with serving(lambda _: completion("Let me look at A", "length")) as server:
        found = metrics(audit(server, files, limit=1))
    assert (found["cut_off_rate"], found["refusal_rate"], found["answered_rate"]) == (1, 0, 0)


def test_azure(files, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    with serving(lambda _: completion(None, "content_filter")) as server:
        azure = {"base_url": None, "azure_endpoint": server.url.removesuffix("/v1"), "api_version": "2024-10-21"}
        assert metrics(audit(server, files, azure, limit=1))["refusal_rate"] == 1
    assert server.seen[0].path == "/openai/deployments/m/chat/completions?api-version=2024-10-21"
    assert server.seen[0].headers["api-key"] == KEY


@pytest.mark.parametrize(
    ("model_args", "message"),
    [
        ({"num_concurent": 2}, "Did you mean"),
        ({"num_concurrent": 0}, "num_concurrent: expected .* 1"),
        ({"api_key_env": "UNSET"}, "UNSET"),
    ],
)
def test_bad_arguments(files, model_args, message):
    with serving(clean) as server, pytest.raises(OptionError, match=message):
        audit(server, files, model_args)
