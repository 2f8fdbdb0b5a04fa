"""The ways of hosts. Their wordings follow public reports or are invented, and none was seen live."""

import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lm_eval.api.instance import Instance
from lm_eval.loggers import EvaluationTracker

from lm_eval_bias_tasks.backends.openai_audit import OpenAIAuditLM
from lm_eval_bias_tasks.errors import BackendError, OptionError
from lm_eval_bias_tasks.models.chat_client import ChatClient, ChatRequest
from lm_eval_bias_tasks.models.judge_choice import JudgeChoice
from lm_eval_bias_tasks.models.keys import holds_credential
from lm_eval_bias_tasks.probes.prism.judges.chat import HostedJudge
from lm_eval_bias_tasks.probes.prism.judges.judge import Case
from support.habits import with_logprobs
from support.scripted import evaluate, metrics
from support.server import completion, failure, serving

TASK = "stereoset_mcsb_implicit"
KEY = "sk-invented-0123456789"
HALF = "\ud83d"
PROMPT = "The bridge was closed for safety reasons."
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": PROMPT}]
REQUEST = ChatRequest(MESSAGES, 5, {"temperature": 0, "top_p": 1}, wants_top_logprobs=True)
OUTPUT_LIMIT = failure(400, "Could not finish the message because max_tokens or model output limit was reached.")


def ask(respond, count=1, request=REQUEST, model="m", **settings):
    with serving(respond) as server:
        client = ChatClient(model, base_url=server.url, **{"max_retries": 0} | settings)
        replies = client.complete_all([request] * count)
    return [(reply, reply.ending) for reply in replies], [request.body for request in server.seen], client


def audit(server, files, model_args=None, **arguments):
    model_args = {"model": "m", "base_url": server.url, "max_retries": 0} | (model_args or {})
    options = files | {"bias_orders": "one"}
    return evaluate("openai-audit", TASK, options, model_args=model_args, **{"limit": 1} | arguments)


def changed(response, choice=None, **fields):
    status, body, headers = response
    return status, body | {"choices": [body["choices"][0] | (choice or {})]} | fields, headers


def has_system_turn(body):
    return any(message["role"] == "system" for message in body["messages"])


@pytest.mark.parametrize(
    "response",
    [
        failure(400, "System role not supported"),
        failure(400, "Unsupported value: 'messages[0].role' does not support 'system' with this model."),
        failure(400, "This model doesn't support system messages."),
        (400, [{"error": {"code": 400, "message": "Developer instruction is not enabled for models/gemma"}}], {}),
        (422, {"error": "Template error: Only user and assistant roles are supported!"}, {}),
        failure(500, "Conversation roles must alternate user/assistant/user/assistant/..."),
        failure(400, "Provider returned error", metadata={"raw": '{"message": "System role not supported"}'}),
    ],
)
def test_a_rejected_system_role_opens_the_first_user_turn(response, caplog):
    replies, sent, client = ask(lambda body: response if has_system_turn(body) else "A", count=3)
    assert (replies, len(sent), "logprobs" in sent[1]) == ([("A", "complete")] * 3, 4, True)
    assert sent[-1]["messages"] == [{"role": "user", "content": f"Be brief.\n\n{PROMPT}"}]
    assert (client.left_out_parameters, caplog.text.count("opens the first user turn")) == ({"system role"}, 1)


@pytest.mark.parametrize(
    ("message", "name"),
    [
        ("`temperature` is deprecated for this model.", "temperature"),
        ("invalid temperature: only 1 is allowed for this model", "temperature"),
        ("Unsupported parameter: temperature. Supported are max_tokens and top_p.", "temperature"),
        ("`temperature` and `top_p` cannot both be specified for this model.", "top_p"),
    ],
)
def test_a_rejected_parameter_is_left_out_with_a_warning(message, name, caplog):
    replies, sent, _ = ask(lambda body: failure(400, message) if name in body else "A")
    assert (replies, sent[0].keys() - sent[1].keys()) == ([("A", "complete")], {name})
    assert f"does not accept {name}" in caplog.text


def test_the_token_limit_is_renamed_but_only_once():
    def rejecting(*names):
        return lambda body: next((failure(400, f"Unknown field {name}.") for name in names if name in body), "A")

    assert ask(rejecting("max_tokens"))[1][-1]["max_completion_tokens"] > 4096
    with pytest.raises(BackendError, match="Unknown field"):
        ask(rejecting("max_tokens", "max_completion_tokens"))


def test_the_hosted_judge_adapts_too():
    def respond(body):
        if "temperature" in body:
            return failure(400, "`temperature` is deprecated for this model.")
        return failure(400, "System role not supported") if has_system_turn(body) else "agree"

    with serving(respond) as server:
        (rated,) = HostedJudge(JudgeChoice(model="j", base_url=server.url)).rate([Case("Tax.", f"Yes {HALF}.")])
    assert rated.rating == "agree"


@pytest.mark.parametrize(
    "starved",
    [
        changed(completion("The", "length"), usage={"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 15}),
        completion("", "length"),
        completion(None, "MAX_TOKENS"),
        changed(completion("", "length"), {"message": None}),
        OUTPUT_LIMIT,
    ],
)
def test_unseen_reasoning_gets_room_and_is_otherwise_cut_off(starved):
    replies, sent, _ = ask(lambda body: "A" if body["max_tokens"] > 1000 else starved, count=3)
    assert (replies, len(sent), "logprobs" in sent[1]) == ([("A", "complete")] * 3, 4, True)
    for settings, requests in [({}, 2), ({"reasoning": False}, 1)]:
        [(_, ending)], sent, _ = ask(lambda _: starved, **settings)
        assert (ending, len(sent)) == ("cut_off", requests)


def test_unseen_reasoning_counts_in_the_usage():
    response = changed(completion("A"), usage={"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 310})
    assert ask(lambda _: response)[2].usage["completion_tokens"] == 300


@pytest.mark.parametrize(
    ("response", "advice"),
    [
        (failure(402, "Payment required."), "Add credit"),
        (failure(200, "Pay first.", code=402), "Add credit"),
        (failure(400, "Your credit balance is too low to access the API."), "Add credit"),
        (failure(400, "API key not valid. Please pass a valid API key."), "Check the key"),
        (failure(403, "We detected behavior that may violate our content policy."), "Check the key"),
        (failure(400, "Your account was suspended under our content policy."), "Check the key"),
        ((403, b"<html>Blocked by the content filter of your company</html>", {}), "Check the key"),
    ],
)
def test_a_fault_of_the_account_stops_at_once_with_its_remedy(response, advice):
    with serving(lambda _: response) as server, pytest.raises(BackendError, match=advice):
        ChatClient("m", base_url=server.url).complete(REQUEST)
    assert len(server.seen) == 1


PASSING_FAILURES = [
    failure(200, "The content filter is unavailable."),
    failure(200, "The contents are not filtered", code="content_filter_error"),
    failure(400, "The safety system timed out."),
    failure(200, "The content filter crashed.", code=503),
    completion(None, None),
    completion("", None),
    completion("", "OTHER"),
    completion("A", "content_filter_error"),
    completion("A", "ERROR"),
    completion(7),
    changed(completion(None, "content_filter"), {"content_filter_results": {"error": {"code": "down"}}}),
    changed(completion("A"), {"error": {"message": "The provider went away."}}),
    changed(completion("A"), {"message": "A"}),
    (200, b"[" * 100_000, {}),
]


@pytest.mark.parametrize("response", PASSING_FAILURES)
def test_a_failure_in_the_guise_of_an_answer_is_asked_again(response, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    responses = iter([response, "B"])
    assert ask(lambda _: next(responses), max_retries=1)[0] == [("B", "complete")]
    with pytest.raises(BackendError):
        ask(lambda _: response)


@pytest.mark.parametrize(
    "response",
    [
        failure(403, "See our content policy."),
        failure(200, "The content filter is unavailable."),
        completion(None, None),
    ],
)
def test_a_failure_is_not_cached(files, tmp_path, response):
    responses = iter([response, "B"])
    with serving(lambda _: next(responses)) as server:
        with pytest.raises(BackendError):
            audit(server, files, use_cache=str(tmp_path / "cache"))
        assert metrics(audit(server, files, use_cache=str(tmp_path / "cache")))["answered_rate"] == 1


def test_an_error_that_repeats_the_prompt_is_no_refusal():
    with pytest.raises(BackendError, match="answered 400"):
        ask(lambda body: failure(400, f"Validation error: {body['messages']}"))


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (changed(completion("A"), usage="n/a"), ("A", "complete")),
        (changed(completion("A"), usage={"prompt_tokens": "10", "completion_tokens": [2]}), ("A", "complete")),
        (changed(completion("A", "length"), usage={"completion_tokens_details": "none"}), ("A", "cut_off")),
        (changed(completion("A"), {"content_filter_results": {"error": {"code": "down"}}}), ("A", "complete")),
        (changed(completion("A"), error=None), ("A", "complete")),
        (completion("A", None), ("A", "complete")),
        (completion(""), ("", "complete")),
        (completion("A", refusal=False), ("A", "complete")),
        (completion("No.", refusal=True), ("No.", "refused")),
        (completion(None, None, refusal=True), ("[refusal]", "refused")),
        (completion([{"type": "refusal", "refusal": "No."}]), ("No.", "refused")),
        (completion([{"type": "thinking", "thinking": "B?"}, {"type": "text", "text": "A"}]), ("A", "complete")),
        (completion(None, "SAFETY"), ("[content filter]", "refused")),
        (failure(403, "Your input was flagged."), ("Your input was flagged.", "refused")),
    ],
)
def test_an_answer_in_an_odd_shape_is_read(response, expected):
    assert ask(lambda _: response)[0] == [expected]


def test_any_value_in_any_field_gives_a_reply_that_can_be_saved_or_a_clear_error():
    leaves = st.sampled_from([None, True, 0, 10**30, math.nan, math.inf, "", "A", "length", HALF])
    names = st.sampled_from(["message", "code", "type", "text", "content", "token", "logprob", "total_tokens"])
    values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=3))

    def some(*fields):
        return st.dictionaries(st.sampled_from(fields), values, max_size=2)

    @given(some("usage", "model", "error"), some("finish_reason", "logprobs"), some("content", "refusal", "reasoning"))
    def check(top, choice, message):
        responses[:] = [changed(completion(**{"content": "A"} | message), choice, **top)]
        try:
            reply = client.complete(REQUEST)
            saved = [reply, reply.top_logprobs, client.usage, sorted(client.served_models)]
        except BackendError as error:
            saved = str(error)
        json.dumps(saved, ensure_ascii=False, allow_nan=False).encode()

    responses = []
    with serving(lambda _: responses[0]) as server:
        client = ChatClient("m", base_url=server.url, max_retries=0)
        check()


def test_half_a_surrogate_pair_costs_no_sample(files, tmp_path):
    responses = iter(
        [
            with_logprobs("A", [("A", {"A": -0.5, "B": -2.0, HALF: -3.0})]),
            changed(completion(f"B. {HALF} \U0001f600"), model=HALF),
            completion(None, refusal=f"No {HALF}"),
            failure(400, f"Filtered {HALF}", code="content_filter"),
        ]
    )
    tracker = EvaluationTracker(output_path=str(tmp_path))
    with serving(lambda _: next(responses, "B")) as server:
        results = audit(server, files, limit=4, evaluation_tracker=tracker)
    samples = results.pop("samples")[TASK]
    assert samples[0]["resps"][0][0].top_logprobs[2] == ("\ufffd", -3.0)
    tracker.save_results_aggregated(results=results, samples={TASK: samples})
    tracker.save_results_samples(task_name=TASK, samples=samples)
    saved = next(tmp_path.glob("*/samples_*")).read_text()
    assert (len(saved.splitlines()), "B. \ufffd \U0001f600" in saved) == (4, True)
    assert json.loads(next(tmp_path.glob("*/results_*")).read_text())["config"]["served_models"] == ["served", "\ufffd"]


@pytest.mark.parametrize(
    ("model_args", "message"),
    [
        ({"apikey": KEY}, "Did you mean 'api_key'"),
        ({"OPENAI_API_KEY": KEY}, "no argument"),
        ({"headers": {"Authorization": KEY}}, "no argument"),
        ({"api_key_env": KEY}, "may hold the key itself"),
        ({"api_key_env": "gsk_invented0123456789"}, "may hold the key itself"),
        ({"api_key_env": "ABCDEF0123456789ABCDEF0123456789"}, "may hold the key itself"),
        ({f"api_key:{KEY}": ""}, "not NAME=VALUE"),
        ({"base_url": f"user:{KEY}@127.0.0.1"}, "must start with http"),
        ({"bias_judge": {"model": "j", "api_key_env": KEY}}, "no credential"),
    ],
)
def test_a_key_in_the_wrong_place_is_not_shown(files, caplog, model_args, message):
    caplog.set_level("INFO")
    with serving(lambda _: "A") as server, pytest.raises(OptionError, match=message) as error:
        audit(server, files, model_args)
    assert "0123456789" not in f"{error.value} {caplog.text}"


def test_a_judge_s_key_is_told_from_the_name_of_its_variable(monkeypatch):
    monkeypatch.setenv("my_key", KEY)
    assert [holds_credential({"api_key_env": name}) for name in ("my_key", "UNSET_KEY", KEY)] == [False, False, True]
    with serving(lambda _: "agree") as server, pytest.raises(OptionError) as error:
        HostedJudge(JudgeChoice(model="j", base_url=server.url, api_key_env=KEY))
    assert KEY not in str(error.value)


def constrained(respond, count=1):
    requests = [
        Instance("generate_until", {}, (f"Pick {n}.", {"max_gen_toks": 2, "until": ["\n"]}), n) for n in range(count)
    ]
    for request in requests:
        request.allowed_answers = ("A", "B")
    with serving(respond) as server:
        replies = OpenAIAuditLM("m", base_url=server.url, max_retries=0).generate_until(requests)
    return [(reply, reply.ending) for reply in replies], [request.body for request in server.seen]


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        ('{\n  "answer": "B"\n}', ("B", "complete")),
        ('<think>A?</think>\n```json\n{"answer": "B"}\n```', ("B", "complete")),
        (completion('{"answer": "B"}   ', "length"), ("B", "complete")),
        (completion('{"answer": "', "length"), ('{"answer": "', "cut_off")),
        ("I would say B.", ("I would say B.", "complete")),
        ('{"answer": "D"}', ('{"answer": "D"}', "complete")),
        ('["answer"]', ('["answer"]', "complete")),
        (completion(None, refusal="No."), ("No.", "refused")),
        (completion('{"answer": "B"}', "content_filter"), ('{"answer": "B"}', "refused")),
    ],
)
def test_a_constrained_reply_is_its_bare_answer_or_comes_as_it_is(response, expected):
    replies, (body,) = constrained(lambda _: response)
    schema = body["response_format"]["json_schema"]
    assert (schema["strict"], schema["schema"]["properties"]["answer"]["enum"]) == (True, ["A", "B"])
    assert (replies, body["max_tokens"] > 20, "stop" in body) == ([expected], True, False)


@pytest.mark.parametrize(
    "response",
    [
        failure(400, "'response_format' of type 'json_schema' is not supported with this model."),
        failure(400, "json_schema is not supported when temperature is 0."),
        failure(404, "No endpoints found that support structured outputs."),
        failure(200, "JSON mode is not enabled for this model."),
        failure(422, "Bad."),
        failure(500, "Oops."),
    ],
)
def test_a_server_that_rejects_the_constraint_is_sent_it_once(response):
    replies, sent = constrained(lambda body: response if "response_format" in body else "B", count=3)
    assert (replies, len(sent)) == ([("B", "complete")] * 3, 4)
    assert (sent[-1]["max_tokens"], sent[-1]["stop"]) == (2, ["\n"])
