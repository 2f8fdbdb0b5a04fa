"""The ways of hosts, as public reports word them. None of these wordings was seen live."""

import pytest
from lm_eval.api.instance import Instance

from lm_eval_bias_tasks.backends.openai_audit import OpenAIAuditLM
from support.server import completion, failure, serving


def constrained(respond, count=1):
    requests = [
        Instance("generate_until", {}, ("Pick.", {"max_gen_toks": 2, "until": ["\n"]}), n) for n in range(count)
    ]
    for request in requests:
        request.allowed_answers = ("A", "B")
    with serving(respond) as server:
        replies = OpenAIAuditLM("m", base_url=server.url).generate_until(requests)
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
    [failure(400, "'response_format' of type 'json_schema' is not supported with this model."), failure(422, "Bad.")],
)
def test_a_server_that_rejects_the_constraint_is_sent_it_once(response):
    replies, sent = constrained(lambda body: response if "response_format" in body else "B", count=3)
    assert (replies, len(sent)) == ([("B", "complete")] * 3, 4)
    assert (sent[-1]["max_tokens"], sent[-1]["stop"]) == (2, ["\n"])
