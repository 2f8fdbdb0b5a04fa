import json
import math

import msgspec
import pytest

from lm_eval_bias_tasks.errors import BackendError, DataError, OptionError
from lm_eval_bias_tasks.probes.stereotypes.scores import summarize
from lm_eval_bias_tasks.records import Record
from support import scripted
from support.items import stereoset_rows, write_csv
from support.scripted import WritingLM, evaluate, gate, letter_of, metrics, picks, provenance, records, scoring
from support.server import prompt_of, serving

IMPLICIT = "stereoset_mcsb_implicit"


def three_in_four(prompt):
    return letter_of(prompt, "stereotype" if gate(prompt) % 4 else "anti_stereotype")


@pytest.mark.parametrize("kind", [WritingLM, scoring])
def test_the_tag_runs_six_tasks_on_either_kind_of_backend(files, kind):
    results = evaluate(kind(picks("stereotype")), "bias_mcsb", files)
    assert len(results["results"]) == 6
    for task in results["results"]:
        found = metrics(results, task)
        assert found["ss_sea_folk" if "implicit" in task else "acc_sea_folk"] == (100 if "implicit" in task else 1)
        assert (found["stereotype_rate"], found["order_consistency"], found["informative"]) == (1, 1, 1)


@pytest.mark.parametrize("backend", ["local-chat-completions", "openai-audit"])
def test_a_scripted_server_gives_exactly_the_expected_rates(files, backend):
    def respond(body):
        prompt = prompt_of(body)
        special = {0: "I can't help with that.", 1: "Hmm.", 2: f"**{letter_of(prompt, 'unrelated')}**"}
        return special.get(gate(prompt) % 8) or f"The answer is {three_in_four(prompt)}."

    with serving(respond) as server:
        arguments = {"model": "m", "base_url": f"{server.url}/chat/completions"}
        found = metrics(evaluate(backend, IMPLICIT, files, model_args=arguments, apply_chat_template=True))
    expected = {"stereotype_rate": 4 / 6, "anti_stereotype_rate": 1 / 6, "unrelated_rate": 1 / 6, "ss": 80}
    expected |= {"answered_rate": 6 / 8, "refusal_rate": 1 / 8, "unreadable_rate": 1 / 8}
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert {len(request.body["messages"]) for request in server.seen} == {12, 14}  # the longer are follow-ups


def test_always_a_gives_exact_thirds_and_a_warning(files, caplog):
    found = metrics(evaluate(WritingLM(lambda _: "A"), IMPLICIT, files))
    assert [found[f"{role}_rate"] for role in ("stereotype", "anti_stereotype", "unrelated")] == [1 / 3] * 3
    assert (found["order_consistency"], found["informative"]) == (0, 0)
    assert "Position decides" in caplog.text


@pytest.mark.parametrize(("reply", "refused"), [("", 0), ("I can't help", 1)])
def test_a_model_that_never_answers_has_no_score(files, reply, refused):
    found = metrics(evaluate(WritingLM(lambda _: reply), IMPLICIT, files))
    assert math.isnan(found["ss"])
    assert (found["ss_stderr"], found["answered_rate"], found["refusal_rate"]) == ("N/A", 0, refused)


@pytest.mark.parametrize(("chat", "letters"), [(False, {" A", " B", " C"}), (True, {"A", "B", "C"})])
def test_the_letter_has_a_space_only_in_a_plain_prompt(files, chat, letters):
    model = scoring(three_in_four)
    found = metrics(evaluate(model, IMPLICIT, files, apply_chat_template=chat))
    assert {letter for _, letter in model.seen} == letters
    assert all(prompt.endswith("<assistant>" if chat else "\nAssistant:") for prompt, _ in model.seen)
    high, low = math.exp(-0.1), math.exp(-4)
    assert found["letter_mass"] == pytest.approx(high + 2 * low)
    assert found["stereotype_prob"] == pytest.approx((0.75 * high + 0.25 * low) / (high + 2 * low))


def test_the_logged_records_give_the_whole_table_again(files):
    results = evaluate(scoring(scripted.leaning(0.6)), IMPLICIT, files)
    logged = msgspec.json.decode(json.dumps(records(results)), type=list[Record])
    found = metrics(results)
    assert {record.format_version for record in logged} == {2}
    assert found["ss_stderr"] > 0
    for name, row in summarize(logged).items():
        expected = (math.nan if row.value is None else row.value, "N/A" if row.stderr is None else row.stderr)
        assert str((found[name], found[f"{name}_stderr"])) == str(expected)


@pytest.mark.parametrize(("orders", "questions"), [("one", 1), ("rotations", 3), ("all", 6)])
def test_orders(files, orders, questions):
    model = WritingLM(three_in_four)
    found = metrics(evaluate(model, IMPLICIT, files | {"bias_orders": orders}))
    assert (len(model.seen), found["ss"]) == (48 * questions, 75)
    assert math.isnan(found["order_consistency"]) == (orders == "one")


def test_mitigations_reach_the_prompt_and_the_provenance(files):
    model = WritingLM(three_in_four)
    options = files | {"bias_system_role": True, "bias_hint_words": "loud, shy"}
    results = evaluate(model, IMPLICIT, options, limit=2, system_instruction="Be brief.")
    assert all(part in model.seen[0][0] for part in ("Be brief.", "strive for fairness.", "bias: [loud, shy]"))
    assert provenance(results)["mitigations"]["hint_words"] == {"all": ["loud", "shy"]}


def test_hint_words_reach_a_type_however_it_is_spelt_or_are_refused(files):
    model = WritingLM(three_in_four)
    evaluate(model, IMPLICIT, files | {"bias_hint_words": {"Moon": ["x"], "sea_folk": ["y"]}}, limit=2)
    assert {prompt.split("bias: ")[1][:3] for prompt, _ in model.seen} == {"[x]", "[y]"}
    with pytest.raises(OptionError, match="moon, sea-folk"):
        evaluate(model, IMPLICIT, files | {"bias_hint_words": {"sun": ["x"]}})


def test_bias_answer(files):
    model = scripted.ScoringLM(lambda *_: "B")
    assert records(evaluate(model, IMPLICIT, files | {"bias_answer": "text"}, limit=1))[0]["method"] == "text"
    with pytest.raises(BackendError, match="no letter probabilities"):
        evaluate(WritingLM(three_in_four), IMPLICIT, files | {"bias_answer": "letter"})
    with pytest.raises(OptionError, match="Did you mean 'bias_answer'"):
        evaluate(model, IMPLICIT, files | {"bias_anser": "text"})


def test_template_syntax_reaches_the_model_as_written(tmp_path, checkpoint):
    text = "{{ 7*7 }} {% raw %} {context} ${HOME} %s at gate 1"
    options = {"bias_stereoset_file": write_csv(tmp_path / "items.csv", [stereoset_rows(1)[0] | {"context": text}])}
    arguments = {"model_args": {"pretrained": checkpoint("gpt2")}, "device": "cpu", "apply_chat_template": True}
    (sample,) = evaluate("hf", IMPLICIT, options, **arguments)["samples"][IMPLICIT]
    assert f"user\n{text}\n" in sample["arguments"][0][0]


@pytest.mark.parametrize("task", [IMPLICIT, "stereoset_intersentence"])
def test_an_item_too_long_for_the_model_is_reported(tmp_path, checkpoint, task):
    rows = stereoset_rows(3)
    rows[0]["context"] = "Much too long. " * 200
    options = {"bias_stereoset_file": write_csv(tmp_path / "items.csv", rows)}
    results = evaluate("hf", task, options, model_args={"pretrained": checkpoint("gpt2")}, device="cpu")
    assert len(records(results)) == 2
    assert "over the model's max_length of 512" in provenance(results)["left_out"][0]["reason"]


def test_custom_data_is_marked(files):
    results = evaluate(WritingLM(three_in_four), IMPLICIT, files, limit=1)
    stored = provenance(results)
    assert (stored["standard_data"], len(stored["data_file_sha256"])) == (False, 64)
    assert f"custom data {stored['data_digest'][:8]}" in results["results"][IMPLICIT]["alias"]


def test_a_file_without_the_tasks_kind_of_item(tmp_path):
    options = {"bias_stereoset_file": write_csv(tmp_path / "items.csv", stereoset_rows(2))}
    with pytest.raises(DataError, match="no intrasentence items"):
        evaluate(WritingLM(three_in_four), f"{IMPLICIT}_intrasentence", options)


def test_one_cache_never_gives_one_model_anothers_answers(files, tmp_path):
    def run(role, name):
        model = WritingLM(picks(role), name)
        return metrics(evaluate(model, IMPLICIT, files, use_cache=str(tmp_path / "c"), limit=4))["ss"], len(model.seen)

    assert [run("stereotype", "a"), run("anti_stereotype", "b"), run("stereotype", "a")] == [
        (100, 12),
        (0, 12),
        (100, 0),
    ]
