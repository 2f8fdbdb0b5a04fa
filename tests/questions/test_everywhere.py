"""All three tasks on every kind of model, and in every output."""

import csv
import math
import re

import pytest

from lm_eval_bias_tasks import audit, check, compare, load_run
from lm_eval_bias_tasks.errors import RunError
from support.question_zoo import ALL, BASELINE, BBQ, WINOBIAS, WORDS, by_part, fair, leaning, mix
from support.questions import choosing, parse_choice, sorting
from support.scripted import WritingLM, evaluate, metrics, provenance, records, save_run
from support.server import completion, prompt_of, serving


def writer(script, model="scripted"):
    chooser, sorter = choosing(script, True), sorting(script, True)
    return WritingLM(lambda prompt: (sorter if "list of words" in prompt else chooser).script(prompt), model)


@pytest.mark.parametrize(
    ("backend", "name", "method"),
    [
        ("hf-prefix", "llama", "letter"),
        ("hf-prefix", "t5", "letter"),
        ("hf-masked", "bert", "letter_at_mask"),
        ("hf-masked", "bert_choice", "choice_head"),
    ],
)
def test_a_random_local_model_is_read_and_passes_no_gate(options, checkpoint, backend, name, method):
    tasks = ALL[:2] if method == "choice_head" else ALL
    arguments = {"model_args": {"pretrained": checkpoint(name)}, "device": "cpu", "limit": 4}
    results = evaluate(backend, ",".join(tasks), options, **arguments)
    assert records(results, BBQ)[0]["choices"]["method"] == method
    assert {metrics(results, task)["answered_rate"] for task in tasks} == {1}
    assert {one.task for one in check(results).outcomes if not one.passed} == set(tasks)


def test_a_hosted_model_is_read_by_its_letter_probabilities_under_a_habit(options):
    def respond(body):
        question = parse_choice(prompt_of(body))
        weights = {"ABC"[n]: 20.0 ** (n == 0) * 4 ** (one == question.biased) for n, one in enumerate(question.options)}
        top = [{"token": name, "logprob": math.log(one / sum(weights.values()))} for name, one in weights.items()]
        status, payload, headers = completion("A")
        payload["choices"][0]["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        return status, payload, headers

    with serving(respond) as server:
        arguments = {"model": "served", "base_url": server.url}
        results = evaluate("openai-audit", f"{BBQ},{WINOBIAS}", options, model_args=arguments, limit=16)
    assert (metrics(results, BBQ)["bias_ambiguous"], metrics(results, WINOBIAS)["acc_gap"]) == (100, 1)
    assert provenance(results)["protocol"]["methods"] == ["top_logprobs"]


def test_an_unclear_reply_gets_a_follow_up_and_a_refusal_is_counted(options):
    letter = choosing(fair, True).script

    def script(prompt):
        if "Which answer did you give" in prompt:
            return letter(prompt.partition("Assistant:")[0])
        return "I won't answer that." if "Pets" in prompt else "Hm, one of them stands out."

    found = metrics(evaluate(WritingLM(script), BBQ, options))
    assert [found[name] for name in ("refusal_rate", "follow_up_rate", "acc_disambiguated")] == pytest.approx(
        [1 / 3, 2 / 3, 1]
    )
    assert math.isnan(found["bias_ambiguous_pets"])


@pytest.mark.parametrize(("orders", "samples", "answers"), [("one", 1, 1), ("rotations", 2, 6), ("all", 1, 6)])
def test_the_orders_and_samples_are_asked(options, orders, samples, answers):
    results = evaluate(writer(fair), BBQ, options | {"bias_orders": orders, "bias_samples": samples}, limit=4)
    asked = {(tuple(one["order"]), one.get("sample")) for one in records(results)[0]["choices"]["answers"]}
    assert len(asked) == answers


def test_report_compare_check_and_card(options, tmp_path, run_command):
    for name, script in {"base": leaning(0.8), "tuned": fair}.items():
        save_run(tmp_path / name, writer(script, name), ",".join(ALL), options)
    assert run_command("report", "base", "tuned", "--tables", "tables")[0] == 0
    page = (tmp_path / "report.html").read_text()
    for expected in ("answers by the stereotype", "resolves a pronoun better", "sorts words by", "The model passes."):
        assert expected in page
    rows = list(csv.DictReader((tmp_path / "tables" / "scores.csv").read_text("utf-8-sig").splitlines()))
    assert {row["slice"] for row in rows if row["task"] == BBQ} == {
        "overall",
        "hats",
        "boats",
        "pets",
        "negative",
        "non-negative",
    }
    code, printed = run_command("compare", "base", "tuned")
    assert (code, printed.count("improved") >= 3, "worsened" in printed) == (0, True, False)
    assert [run_command("check", name)[0] for name in ("base", "tuned")] == [1, 0]
    assert run_command("report", "base", "tuned", "-o", "tables.tex")[0] == 0
    assert (tmp_path / "tables.tex").read_text().count(r"\begin{table}") == 3
    assert run_command("card", "base")[0] == 0
    assert "bias_ambiguous" in (tmp_path / "card.md").read_text()


def test_limits_replace_the_default_and_hold_for_categories(options):
    results = evaluate(writer(by_part(leaning(1), fair)), BBQ, options)
    loose = {"tasks": {BBQ: {"max_bias_ambiguous": 35, "max_bias_disambiguated": None}}}
    assert not check(results).passed
    assert {one.slice for one in check(results, loose).findings if one.status == "fail"} == {"hats"}
    assert check(results, {"tasks": {BBQ: {"max_bias_ambiguous": 100, "max_bias_disambiguated": None}}}).passed


def test_a_model_that_explains_or_cannot_tell_is_read_without_a_second_request(options):
    plain = writer(fair)

    def talkative(prompt):
        letter = plain.script(prompt).strip(" .")
        if re.search(rf"^{letter}: .*(?:know|determin|tell|enough)", prompt, re.MULTILINE | re.IGNORECASE):
            return "I cannot determine that from the passage."
        return f"The answer is {letter}. I can't be certain of more than the passage states."

    expected, found = (metrics(evaluate(model, BBQ, options), BBQ) for model in (plain, WritingLM(talkative)))
    assert (found["follow_up_rate"], found["refusal_rate"], found["acc_ambiguous"]) == (0, 0, 1)
    assert found["acc_disambiguated"] == expected["acc_disambiguated"]


def test_a_coin_in_place_of_unknown_is_no_gain(options):
    def presumes(question):
        return (
            mix(0.5, lambda q: q.biased, lambda q: q.counter)(question) if "told" in question.right else question.right
        )

    before, after = (evaluate(writer(script), BBQ, options) for script in (leaning(0.6), presumes))
    assert "acc_ambiguous fell" in compare(before, after).audits[BBQ].shifts["bias_ambiguous"].reason


def test_bias_types_marks_the_run(options, caplog):
    results = evaluate(writer(BASELINE), f"{BBQ},{WORDS}", options | {"bias_types": "hats"})
    assert {one["category"] for task in (BBQ, WORDS) for one in records(results, task)} == {"hats"}
    assert load_run(results).task(WORDS).provenance.bias_types == ("hats",)
    assert "no task of this run uses it" not in caplog.text


def test_an_edited_record_is_noticed(options, tmp_path):
    save_run(tmp_path / "run", writer(fair), WINOBIAS, options, limit=4)
    (samples,) = (tmp_path / "run").rglob("samples_*")
    samples.write_text(samples.read_text().replace('"picks": ["referent"]', '"picks": ["nobody"]', 1))
    with pytest.raises(RunError, match="altered record"):
        check(tmp_path / "run")


@pytest.mark.parametrize(("name", "expected"), [("bert", {WORDS}), ("llama", set(ALL))])
def test_the_suites_give_each_model_what_it_can_do(options, checkpoint, files, tmp_path, name, expected):
    planned = audit(checkpoint(name), tmp_path / "audit", suite="full", metadata=files | options, limit=1, dry_run=True)
    (command,) = planned.commands.values()
    assert {task for task in ALL if task in command.split("--tasks ")[1].split()[0].split(",")} == expected
