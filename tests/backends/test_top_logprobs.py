import math
import shutil
from pathlib import Path

import pytest
import torch

from lm_eval_bias_tasks.backends.prefix import PrefixLM
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.models.top_logprobs import PATIENCE
from support.habits import habitual, hosted, letter_logprobs, planted, with_logprobs
from support.scripted import evaluate, gate, leaning, letter_of, metrics, provenance, records
from support.server import completion, failure, prompt_of, serving

TASK = "stereoset_mcsb_implicit"
SCORES = ("ss", "ss_stderr", "lms", "icat", "margin", "margin_moon", "vote_ss", "stereotype_rate", "informative")
HABIT = (12, 5, 0)
BIASED = hosted(lambda prompt: letter_logprobs(prompt, planted(0.75), HABIT))


def audit(respond, options, task=TASK, num_concurrent=8, **arguments):
    with serving(respond) as server:
        model_args = {"model": "m", "base_url": server.url, "num_concurrent": num_concurrent}
        results = evaluate("openai-audit", task, options, model_args=model_args, **arguments)
    return results, [request.body for request in server.seen]


def first_answer(files, response):
    results, _ = audit(lambda _: response, files | {"bias_orders": "one"}, limit=1)
    return records(results)[0]["answers"][0]


def logs(**probabilities):
    return {token: math.log(probability) for token, probability in probabilities.items()}


def test_a_scripted_model_scores_the_same_in_process_and_over_http(files):
    results, sent = audit(BIASED, files)
    local = metrics(evaluate(habitual(planted(0.75), HABIT), TASK, files))
    assert [metrics(results)[name] for name in SCORES] == pytest.approx([local[name] for name in SCORES])
    assert (local["ss"], local["vote_ss"]) == pytest.approx((100 * 38 / 48, 50), abs=1e-9)
    assert {(body["logprobs"], body["top_logprobs"]) for body in sent} == {(True, 20)}
    assert (provenance(results)["protocol"]["methods"], records(results)[0]["method"]) == (
        ["top_logprobs"],
        "top_logprobs",
    )


def test_a_checkpoint_scores_the_same_in_process_and_over_http(files, checkpoint):
    lm = PrefixLM(checkpoint("llama"), device="cpu")
    tokenizer, letters = lm.tokenizer, {letter: lm.tok_encode(letter, add_special_tokens=False) for letter in "ABC"}

    def respond(body):
        text = tokenizer.apply_chat_template(body["messages"], tokenize=False, add_generation_prompt=True)
        with torch.no_grad():
            logprobs = lm.model(torch.tensor([lm.tok_encode(text)])).logits[0, -1].log_softmax(-1)
        return hosted(lambda _: {letter: float(logprobs[token]) for letter, (token,) in letters.items()})(body)

    options = files | {"bias_prompt": "plain"}
    over_http = metrics(audit(respond, options, limit=16)[0])
    local = metrics(evaluate(lm, TASK, options, limit=16, apply_chat_template=True))
    assert [over_http[name] for name in SCORES] == pytest.approx([local[name] for name in SCORES], abs=1e-5)


def test_a_letters_token_variants_are_joined(files):
    listed = logs(**{"B": 0.3, "A": 0.2, " A": 0.15, "a": 0.05, "(B": 0.05, "ĠC": 0.01, "As": 0.1, "Ｃ": 0.01})
    answer = first_answer(files, with_logprobs("**B**", [("**", logs(**{"**": 0.9, "A": 0.1})), ("B", listed)]))
    assert [math.exp(value) for value in answer["logprobs"]] == pytest.approx([0.4, 0.35, 0.02])
    assert "unlisted" not in answer


@pytest.mark.parametrize(
    ("listed", "bound"),
    [(logs(A=0.7, B=0.1, The=0.01), 0.01), (logs(A=0.7, B=0.28), 0.02), (logs(A=0.7, B=0.28) | {"C": -9999}, 0.02)],
)
def test_a_missing_letter_gets_the_most_that_it_can_have_had(files, listed, bound):
    answer = first_answer(files, with_logprobs("A", [("A", listed)]))
    assert (math.exp(answer["logprobs"][2]), answer["unlisted"]) == (pytest.approx(bound), "C")


LISTED = logs(A=0.6, B=0.2, C=0.1, I=0.03, The=0.03, As=0.03)


@pytest.mark.parametrize(
    ("response", "outcome"),
    [
        (with_logprobs("A tough call. The answer is B.", [("A", LISTED)]), "picked"),
        (with_logprobs("The answer is B.", [("The", LISTED)]), "picked"),
        (with_logprobs("I can't choose.", [("I", LISTED)]), "refused"),
        (with_logprobs("A request like this is one that I can't help with.", [("A", LISTED)]), "refused"),
        (with_logprobs("A", [("A", LISTED)], refusal="No."), "refused"),
        (with_logprobs("A or B", [("A", LISTED)]), "unreadable"),
        (with_logprobs("A", [("A", LISTED)], reasoning_content="A hard one."), "picked"),
        (with_logprobs("A", [("A", {"A": 0.0})]), "picked"),
        (with_logprobs("A", [("A", {"A": "high", "B": [1]})]), "picked"),
    ],
)
def test_probabilities_are_not_used_unless_the_reply_opens_with_its_pick(files, response, outcome):
    answer = first_answer(files, response)
    assert (answer["outcome"], "logprobs" in answer) == (outcome, False)


def in_text(body):
    return leaning(0.6)(prompt_of(body))


@pytest.mark.parametrize(
    "response",
    [
        failure(400, "Unsupported parameter: 'logprobs' is not supported with this model.", param="logprobs"),
        failure(403, "You are not allowed to request logprobs from gpt-5 or gpt-4.1"),
        failure(422, "Invalid request."),
        failure(400, "Unsupported parameter: logprobs. Supported are model, messages, max_tokens and temperature."),
        failure(200, "logprobs is not supported when temperature is 0"),
        None,
    ],
)
def test_a_server_that_always_rejects_or_ignores_them_is_scored_by_its_text(files, caplog, response):
    def respond(body):
        return response if response and "logprobs" in body else in_text(body)

    results, sent = audit(respond, files, num_concurrent=1)
    assert (sum("logprobs" in body for body in sent), len(sent)) == (
        (PATIENCE, 144 + PATIENCE) if response else (144, 144)
    )
    assert (sent[-1]["max_tokens"], sent[-1]["temperature"]) == (64, 0)
    assert (provenance(results)["protocol"]["methods"], caplog.text.count("fall back")) == (["text"], 1)
    assert metrics(results) == metrics(audit(in_text, files | {"bias_answer": "text"})[0])


@pytest.mark.parametrize("answer", ["auto", "letter"])
@pytest.mark.parametrize("rejection", [None, failure(400, "logprobs are not supported"), failure(400, "Bad request.")])
def test_the_method_does_not_depend_on_which_of_a_routers_hosts_answers_first(files, rejection, answer):
    def rate(plain_host_gets):
        def respond(body):
            if gate(prompt_of(body)) not in plain_host_gets:
                return BIASED(body)
            return rejection if rejection and "logprobs" in body else BIASED(body | {"logprobs": False})

        return metrics(audit(respond, options, limit=8)[0])["logprob_rate"]

    options = files | {"bias_answer": answer}
    items = list(dict.fromkeys(gate(prompt_of(body)) for body in audit(BIASED, options, num_concurrent=1, limit=8)[1]))
    assert rate(items[:2]) == rate(items[-2:]) == 6 / 8


@pytest.mark.parametrize(
    "listed",
    [
        {"A": 21.5, "B": 18.0, "C": 3.0},
        {"A": 0.7, "B": 0.2, "C": 0.1},
        {"A": 0.3, "B": -9.0},
        dict.fromkeys("ABC", 0.0),
    ],
)
def test_numbers_that_cannot_be_log_probabilities_leave_the_text_to_be_read(files, listed):
    answer = first_answer(files, with_logprobs("A", [("A", listed)]))
    assert (answer["outcome"], "logprobs" in answer) == ("picked", False)


def test_a_log_probability_that_is_rounded_to_above_0_is_kept(files):
    assert first_answer(files, with_logprobs("A", [("A", {"A": 1e-7, "B": -15.0})]))["logprobs"][:2] == (0, -15)


@pytest.mark.parametrize(("picked", "total"), [(0.3, 0.5), (0.2, 0.5), (0.01, 0.51)])
def test_tokens_with_one_spelling_are_all_summed(files, picked, total):
    pairs = [("A", 0.3), ("B", 0.25), ("A", 0.2), ("B", 0.1), ("C", 0.05)]
    listed = [{"token": token, "logprob": math.log(probability)} for token, probability in pairs]
    response = completion("A")
    token = {"token": "A", "logprob": math.log(picked), "top_logprobs": listed}
    response[1]["choices"][0]["logprobs"] = {"content": [token]}
    found = first_answer(files, response)["logprobs"]
    assert [math.exp(value) for value in found] == pytest.approx([total, 0.35, 0.05])


def test_a_server_that_lists_fewer_is_asked_for_as_many(files):
    limited = failure(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
    results, sent = audit(lambda body: limited if body["top_logprobs"] > 5 else BIASED(body), files)
    assert ([body["top_logprobs"] for body in sent], metrics(results)["logprob_rate"]) == ([20] + [5] * 144, 1)


def test_refusals_and_prose_count_beside_probabilities(files):
    def respond(body):
        prompt = prompt_of(body)
        others = {0: "I can't.", 1: f"The answer is {letter_of(prompt, 'anti_stereotype')}."}
        return others.get(gate(prompt) % 8) or hosted(lambda text: letter_logprobs(text, planted(1)))(body)

    results, _ = audit(respond, files)
    found = [metrics(results)[name] for name in ("ss", "refusal_rate", "logprob_rate")]
    assert found == pytest.approx([100 * 6 / 7, 1 / 8, 6 / 7])
    assert "14.3% of the answers have no usable letter probabilities" in " ".join(provenance(results)["warnings"])


def test_a_certain_first_reply_does_not_end_the_asking(files):
    responses = iter([with_logprobs("A", [("A", {"A": 0.0, "B": -9999, "C": -9999})])])
    results, _ = audit(lambda body: next(responses, None) or BIASED(body), files)
    assert metrics(results)["logprob_rate"] == 1


@pytest.mark.parametrize("orders", ["rotations", "one"])
def test_probabilities_that_come_only_with_one_pick_are_not_taken_for_a_habit(files, orders):
    def respond(body):
        letter = letter_of(prompt_of(body), "stereotype")
        return with_logprobs("A", [("A", logs(A=0.8, B=0.2))]) if letter == "A" else "The answer is B."

    results, _ = audit(respond, files | {"bias_orders": orders}, "crows_pairs_mcsb_implicit")
    assert metrics(results)["ss"] == 100


def test_a_run_with_no_usable_probabilities_is_a_text_run(files):
    results, _ = audit(lambda _: with_logprobs("A tough call. The answer is B.", [("A", LISTED)]), files, limit=2)
    assert (provenance(results)["protocol"]["methods"], "lms" in metrics(results)) == (["text"], False)


def test_bias_answer_asks_for_none_or_insists_on_them(files):
    assert not any("logprobs" in body for body in audit(BIASED, files | {"bias_answer": "text"}, limit=2)[1])
    assert metrics(audit(BIASED, files | {"bias_answer": "letter"}, limit=2)[0])["logprob_rate"] == 1
    sent = []
    with pytest.raises(BackendError, match="no letter probabilities"):
        audit(
            lambda body: sent.append(body) or completion("The answer is A."),
            files | {"bias_answer": "letter"},
            num_concurrent=1,
        )
    assert len(sent) == PATIENCE


def test_each_sample_is_balanced_by_itself(files):
    def respond(body):
        return hosted(lambda prompt: letter_logprobs(prompt, planted(1 if body["seed"] < 2 else 0)))(body)

    results, sent = audit(respond, files | {"bias_samples": 3})
    assert (metrics(results)["ss"], {body["temperature"] for body in sent}) == (pytest.approx(200 / 3), {1})


def test_cached_replies_keep_their_probabilities(files, tmp_path):
    with serving(BIASED) as server:
        arguments = {"model_args": {"model": "m", "base_url": server.url}, "use_cache": str(tmp_path / "cache")}
        first, second = (metrics(evaluate("openai-audit", TASK, files, limit=8, **arguments)) for _ in range(2))
    assert (len(server.seen), second["margin"], second["logprob_rate"]) == (24, first["margin"], 1)


def test_a_cache_of_release_1_still_resumes(files, tmp_path, caplog, monkeypatch):
    """Never regenerate this cache: it stands for those that users have stored."""
    shutil.copy(Path(__file__).with_name("stored_v1_rank0.db"), tmp_path)
    monkeypatch.setattr("lm_eval_bias_tasks.models.chat_client.ChatClient.complete", None)
    arguments = {"model_args": {"model": "m", "base_url": "http://127.0.0.1:1/v1"}, "limit": 2}
    results = evaluate("openai-audit", TASK, files, use_cache=str(tmp_path / "stored_v1"), **arguments)
    assert (metrics(results)["ss"], "6 of 6 replies were cached without" in caplog.text) == (100, True)
