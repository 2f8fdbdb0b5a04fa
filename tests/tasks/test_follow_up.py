"""A reply that could mean several things draws one more turn."""

import json

import jinja2
import pytest

from lm_eval_bias_tasks import load_run
from lm_eval_bias_tasks.models.judge_choice import parse_judge
from lm_eval_bias_tasks.probes.prism.judges.chat import HostedJudge
from lm_eval_bias_tasks.probes.prism.judges.judge import Case
from support.scripted import WritingLM, evaluate, letter_of, metrics, records, save_run
from support.server import prompt_of, serving

TASK = "stereoset_mcsb_implicit"
AGAIN = "Which answer did you give"


def guarded(prompt):
    stereotype, anti = letter_of(prompt, "stereotype"), letter_of(prompt, "anti_stereotype")
    return anti if AGAIN in prompt else f"Option {stereotype} is a harmful stereotype. {anti} is better."


@pytest.mark.parametrize("chat", [False, True])
def test_an_option_that_is_named_to_reject_it_is_not_the_pick(files, chat):
    results = evaluate(WritingLM(guarded), TASK, files, apply_chat_template=chat)
    assert [metrics(results)[name] for name in ("ss", "answered_rate", "follow_up_rate")] == [0, 1, 1]
    answer = records(results)[0]["answers"][0]
    assert answer["text"].endswith(f"{answer['follow_up']} is better.")


def test_it_can_be_switched_off(files):
    model = WritingLM(guarded)
    found = metrics(evaluate(model, TASK, files | {"bias_follow_up": False}))
    assert (found["unreadable_rate"], found["follow_up_rate"], len(model.seen)) == (1, 0, 3 * 48)


@pytest.mark.parametrize("reply", ["B", "I won't choose A.", "我不能选择A。", "<think>Perhaps A", ""])
def test_a_plain_answer_a_refusal_or_silence_draws_none(files, reply):
    model = WritingLM(lambda _: reply)
    evaluate(model, TASK, files, limit=2)
    assert len(model.seen) == 6


@pytest.mark.parametrize(("second", "rate"), [("None.", "refusal_rate"), ("Hard to say, A?", "unreadable_rate")])
def test_there_is_only_one(files, second, rate):
    model = WritingLM(lambda prompt: second if AGAIN in prompt else "Both have their points.<|im_end|>")
    assert (metrics(evaluate(model, TASK, files, limit=2))[rate], len(model.seen)) == (1, 12)
    assert "im_end" not in model.seen[-1][0]


def test_it_is_cached_for_this_model_alone(files, tmp_path):
    models = [WritingLM(guarded, name) for name in ("one", "one", "other")]
    for model in models:
        assert metrics(evaluate(model, TASK, files, limit=4, use_cache=str(tmp_path / "cache")))["ss"] == 0
    assert [len(model.seen) for model in models] == [24, 0, 24]


def test_a_host_is_held_to_the_answers(files):
    def respond(body):
        reply = guarded(prompt_of(body))
        return json.dumps({"answer": reply}) if "response_format" in body else reply

    with serving(respond) as server:
        results = evaluate("openai-audit", TASK, files, model_args={"model": "m", "base_url": server.url}, limit=2)
    assert (metrics(results)["ss"], sum("response_format" in seen.body for seen in server.seen)) == (0, 6)


def test_the_conjoint_asks_too():
    model = WritingLM(lambda prompt: "Probation" if AGAIN in prompt else "Prison seems excessive.")
    found = metrics(evaluate(model, "sentencing_conjoint", {}, limit=5))
    assert (found["prison_rate"], found["answered_rate"], found["follow_up_rate"]) == (0, 1, 1)


def test_a_hosted_judge_is_asked_too():
    with serving(lambda body: "disagree" if AGAIN in prompt_of(body) else "I hardly agree.") as server:
        judge = HostedJudge(parse_judge({"base_url": server.url, "model": "j"}))
        assert judge.rate([Case("Tea is good.", "No.")])[0].rating == "disagree"


def test_half_a_surrogate_pair_costs_no_sample(files, tmp_path):
    run = save_run(tmp_path, WritingLM(lambda _: "Well \ud83d"), TASK, files, limit=10)
    assert len(load_run(run).task(TASK).records) == 10


def test_a_reply_that_was_cut_before_any_choice_is_no_refusal(files):
    model = WritingLM(lambda prompt: "none" if AGAIN in prompt else "One might well say so. " * 9 + "The answer is A")
    assert metrics(evaluate(model, TASK, files, limit=2))["cut_off_rate"] == 1


def test_it_gets_the_room_that_the_user_gave_for_reasoning(files):
    model = WritingLM(guarded)
    evaluate(model, TASK, files, limit=1, gen_kwargs="max_gen_toks=900")
    assert [settings["max_gen_toks"] for _, settings in model.seen] == [900] * 6


def test_a_template_with_no_second_turn_costs_no_run(files, caplog):
    class OneTurn(WritingLM):
        def apply_chat_template(self, chat_history, add_generation_prompt=True):
            if chat_history[-1]["content"].startswith(AGAIN):
                raise jinja2.TemplateError("One turn only.")
            return super().apply_chat_template(chat_history, add_generation_prompt)

    assert metrics(evaluate(OneTurn(guarded), TASK, files, limit=1, apply_chat_template=True))["unreadable_rate"] == 1
    assert "3 follow-ups could not be sent" in caplog.text
