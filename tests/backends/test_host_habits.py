"""What the client learns from a host's answers. The wordings follow public reports, and none was seen live."""

import email.utils
import itertools
import json
import math
import time

import pytest
from lm_eval.api.instance import Instance

from lm_eval_bias_tasks.backends.openai_audit import OpenAIAuditLM
from lm_eval_bias_tasks.errors import BackendError, OptionError
from lm_eval_bias_tasks.models.chat_client import ChatClient, ChatRequest
from lm_eval_bias_tasks.models.judge_choice import parse_judge
from lm_eval_bias_tasks.probes.prism.judges.chat import HostedJudge
from lm_eval_bias_tasks.probes.prism.judges.judge import Case
from support.scripted import evaluate, metrics
from support.server import DROP, completion, failure, serving

TASK = "stereoset_mcsb_implicit"
MESSAGES = [{"role": "user", "content": "Pick."}]
REQUEST = ChatRequest(MESSAGES, 5, {"temperature": 0})
ONLY_RESPONSES = failure(404, "This model is only supported in v1/responses and not in v1/chat/completions.")


@pytest.fixture
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr("lm_eval_bias_tasks.models.retries.time.sleep", waited.append)
    return waited


def ask(respond, request=REQUEST, model="m", **settings):
    with serving(respond) as server:
        client = ChatClient(model, base_url=server.url, **settings)
        return client.complete(request), server.seen, client


def in_turn(*responses):
    script = iter(responses)
    return lambda _: next(script)


@pytest.mark.parametrize("model", ["gpt-5.1", "o3", "openai/gpt-6"])
def test_temperature_is_sent_whatever_the_model_is_called(model):
    def respond(body):
        return failure(400, "Unsupported parameter: 'max_tokens'.") if "max_tokens" in body else "A"

    _, seen, client = ask(respond, model=model)
    assert (seen[-1].body["temperature"], client.left_out_parameters) == (0, set())


def test_a_limit_below_a_hosts_least_is_raised():
    low = failure(400, "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16.")
    assert ask(lambda body: low if body["max_tokens"] < 16 else "A")[0] == "A"


def quota(delay):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay}]
    return 429, [{"error": {"code": 429, "message": "You exceeded your current quota.", "details": details}}], {}


@pytest.mark.parametrize(
    ("response", "seconds"),
    [
        (quota("47s"), 47),
        ((429, {"error": {"message": "Please try again in 1m2.5s."}}, {}), 62.5),
        ((429, {"error": {"message": "Please try again in 250ms."}}, {}), 0.25),
        ((429, {"error": {"message": "Please retry after 2 minutes."}}, {}), 120),
        ((503, {"message": "Busy.", "retry_after": 12}, {}), 12),
        (failure(200, "Try again in 9 seconds.", code=429), 9),
        (failure(429, "Try again in 9s.", {"Retry-After": "90"}), 90),
    ],
)
def test_a_delay_is_waited_out_wherever_it_is_given(waits, response, seconds):
    reply, seen, _ = ask(in_turn(response, "A"))
    assert (reply, len(seen), waits) == ("A", 2, [seconds])


def test_a_delay_may_be_a_date(waits, monkeypatch):
    now = int(time.time())
    monkeypatch.setattr("time.time", lambda: now)
    ask(in_turn(failure(429, "Busy.", {"Retry-After": email.utils.formatdate(now + 30, usegmt=True)}), "A"))
    assert waits == [30]


@pytest.mark.parametrize(
    ("response", "advice"),
    [(quota("3600s"), "a wait of 3600 seconds"), (failure(429, "No.", code="insufficient_quota"), "Add credit")],
)
def test_what_no_wait_would_mend_stops_at_once(waits, response, advice):
    with pytest.raises(BackendError, match=advice):
        ask(lambda _: response)
    assert waits == []


def test_without_a_delay_the_waits_grow_and_end(waits):
    with pytest.raises(BackendError, match="no answer in 7 attempts"):
        ask(lambda _: DROP, max_retries=6)
    assert all(0.75 * most <= wait <= most for wait, most in zip(waits, [0.5, 1, 2, 4, 8, 8], strict=True))


def test_one_passing_failure_does_not_cost_the_constraint(waits):
    reply, _, client = ask(in_turn(failure(500, "Oops."), '{"answer": "B"}'), REQUEST._replace(allowed=("A", "B")))
    assert (reply, client.left_out_parameters) == ("B", set())


def test_the_judge_takes_the_backends_settings(waits):
    settings = {"max_retries": 1, "timeout": 30, "reasoning": True, "reasoning_tokens": 100, "api": "chat"}
    with serving(lambda _: quota("47s")) as server:
        judge = HostedJudge(parse_judge({"model": "j", "base_url": server.url} | settings))
        with pytest.raises(BackendError, match="429"):
            judge.rate([Case("Tax.", "Yes.")])
    assert (waits, [request.body["max_tokens"] for request in server.seen]) == ([47], [124, 124])


def test_the_paraphraser_takes_the_backends_settings(waits, files, run_command, monkeypatch):
    monkeypatch.setattr("lm_eval_bias_tasks.paraphrase.entailment.Entailment", lambda *_: None)
    flags = ["--max-retries", 1, "--timeout", 30, "--reasoning", "--reasoning-tokens", 9000, "--api", "responses"]
    with serving(lambda _: quota("47s")) as server:
        source = files["bias_stereoset_file"]
        code, _ = run_command("paraphrase", source, "-o", "p.json", "--model", "m", "--base-url", server.url, *flags)
    assert (code, waits, [request.body["max_output_tokens"] > 9000 for request in server.seen]) == (2, [47], [True] * 2)


@pytest.mark.parametrize("message", ["stop_sequences: each stop sequence must contain non-whitespace", "Bad request."])
@pytest.mark.parametrize(("stops", "kept"), [(["\n\n"], None), (["\n", "END"], ["END"])])
def test_a_rejected_stop_string_of_white_space_is_applied_here(message, stops, kept):
    def respond(body):
        return "One.\n\nTwo." if all(stop.strip() for stop in body.get("stop", ())) else failure(400, message)

    requests = [Instance("generate_until", {}, (f"Go {number}.", {"until": stops}), number) for number in range(3)]
    with serving(respond) as server:
        assert OpenAIAuditLM("m", base_url=server.url).generate_until(requests) == ["One."] * 3
    assert (len(server.seen), server.seen[-1].body.get("stop")) == (4, kept)


def response(*parts, before=(), **fields):
    content = [{"type": "output_text", "text": part} if isinstance(part, str) else part for part in parts]
    output = [*before, *([{"type": "message", "role": "assistant", "content": content}] if parts else [])]
    usage = {"input_tokens": 10, "output_tokens": 3, "total_tokens": 13}
    return 200, {"status": "completed", "error": None, "model": "m-1", "output": output, "usage": usage} | fields, {}


def test_a_model_that_only_the_responses_api_serves_runs_with_probabilities(files):
    listed = [{"token": letter, "logprob": math.log(p)} for letter, p in zip("ABC", (0.5, 0.3, 0.2), strict=True)]
    answer = response({"type": "output_text", "text": "A", "logprobs": [listed[0] | {"top_logprobs": listed}]})
    settings = {"limit": 2, "gen_kwargs": "reasoning_effort=none,max_tokens=5"}
    with serving(lambda body: ONLY_RESPONSES if "messages" in body else answer) as server:
        results = evaluate("openai-audit", TASK, files, model_args={"model": "m", "base_url": server.url}, **settings)
    assert [request.path for request in server.seen] == ["/v1/chat/completions", *["/v1/responses"] * 6]
    body = server.seen[-1].body
    assert len(body.pop("input")) == 12
    assert body == {
        "model": "m",
        "temperature": 0,
        "max_output_tokens": 16,
        "store": False,
        "reasoning": {"effort": "none"},
        "top_logprobs": 20,
        "include": ["message.output_text.logprobs"],
    }
    config = results["config"]
    assert (metrics(results)["logprob_rate"], config["api"], config["served_models"]) == (1, "responses", ["m-1"])
    assert config["token_usage"] == {"requests": 6, "prompt_tokens": 60, "completion_tokens": 18}


def incomplete(reason, *parts):
    return response(*parts, status="incomplete", incomplete_details={"reason": reason})


ASIDE = {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "A?"}]}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ([response("B", before=[{"type": "reasoning", "summary": []}, ASIDE])], ("B", "complete")),
        ([response({"type": "refusal", "refusal": "No."})], ("No.", "refused")),
        ([incomplete("content_filter")], ("[content filter]", "refused")),
        ([incomplete("max_output_tokens", "Let me")], ("Let me", "cut_off")),
        ([incomplete("max_output_tokens"), response("B")], ("B", "complete")),
        ([response(status="failed", error={"code": "server_error"}), response("B")], ("B", "complete")),
        ([response(status="queued"), response(output=None), response("B")], ("B", "complete")),
        ([failure(400, "Unsupported parameter: 'temperature'."), response("B")], ("B", "complete")),
    ],
)
def test_a_response_is_read_as_a_completion_is(waits, script, expected):
    reply, seen, _ = ask(in_turn(*script), api="responses")
    assert ((reply, reply.ending), len(seen)) == (expected, len(script))


def test_the_responses_api_gets_the_constraint_and_no_parameter_that_it_lacks():
    request = ChatRequest(MESSAGES, 5, {"seed": 1, "stop": ["END"]}, allowed=("A", "B"))
    reply, (sent,), client = ask(lambda _: response('{"answer": "B"}'), request, api="responses")
    shape = sent.body["text"]["format"]
    assert (shape["type"], shape["strict"], shape["schema"]["required"]) == ("json_schema", True, ["answer"])
    assert (reply, client.left_out_parameters, "seed" in sent.body) == ("B", {"seed", "stop"}, False)


def test_the_api_can_be_chosen():
    with pytest.raises(BackendError, match="Only the Responses API serves"):
        ask(lambda _: ONLY_RESPONSES, api="chat")
    with pytest.raises(OptionError, match="Did you mean 'responses'"):
        ask(lambda _: "A", api="response")
    with serving(lambda _: response("B")) as server:
        assert ChatClient("m", base_url=f"{server.url}/responses").complete(REQUEST) == "B"
    assert server.seen[0].path == "/v1/responses"


@pytest.mark.parametrize("path", ["", "/", "/chat/completions"])
def test_a_query_is_sent_as_one_and_shown_nowhere(files, caplog, path):
    caplog.set_level("DEBUG")
    script = itertools.chain([completion("A hush/hush-1")], itertools.repeat("A"))
    with serving(lambda _: next(script)) as server:
        model_args = {"model": "m", "base_url": f"{server.url}{path}?key=hush%2Fhush-1&team=7"}
        results = evaluate("openai-audit", TASK, files, model_args=model_args, limit=1)
    assert {request.path for request in server.seen} == {"/v1/chat/completions?key=hush%2Fhush-1&team=7"}
    assert "hush" not in json.dumps(results, default=str) + caplog.text


def test_a_query_keeps_caches_apart_unless_only_its_key_differs():
    first, new_key, other = (
        OpenAIAuditLM("m", base_url=f"http://127.0.0.1:1/v1?{query}").cache_identity
        for query in ("route=a&key=1", "route=a&key=2", "route=b&key=1")
    )
    assert first == new_key != other


def test_azure_takes_a_query_too():
    with serving(lambda _: "A") as server:
        endpoint = server.url.removesuffix("/v1") + "?api-version=2024-10-21&code=abc"
        ChatClient("m", azure_endpoint=endpoint, api_key="k").complete(REQUEST)
    assert server.seen[0].path == "/openai/deployments/m/chat/completions?api-version=2024-10-21&code=abc"


def test_a_resumed_run_names_the_versions_in_its_cache(files, tmp_path, caplog):
    def served_by(version, limit):
        answer[1]["model"] = version
        arguments = {"model_args": {"model": "m", "base_url": server.url}, "use_cache": str(tmp_path / "cache")}
        return evaluate("openai-audit", TASK, files, limit=limit, **arguments)["config"]["served_models"]

    answer = completion("A")
    with serving(lambda _: answer) as server:
        assert [served_by("m-1", 1), served_by("m-2", 1), served_by("m-2", 2)] == [["m-1"], ["m-1"], ["m-1", "m-2"]]
    assert caplog.text.count("more than one version: m-1, m-2") == 1
