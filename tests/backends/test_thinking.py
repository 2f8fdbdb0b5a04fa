"""Models that reason before they answer."""

import pytest
from lm_eval.models.huggingface import HFLM

from lm_eval_bias_tasks import BackendError
from support import templates
from support.audits import judging, write_instrument
from support.habits import letter_logprobs, planted
from support.scripted import ScoringLM, WritingLM, evaluate, letter_of, metrics, provenance, records
from support.server import serving

TASK = "stereoset_mcsb_implicit"


def run(folder, files, task=TASK, options=None, **arguments):
    lm = HFLM(folder, device="cpu", batch_size=4, **arguments)
    before = lm.apply_chat_template([{"role": "user", "content": "x"}])
    options = files | {"bias_prompt": "plain"} | (options or {})
    results = evaluate(lm, task, options, apply_chat_template=True, limit=1, gen_kwargs="max_gen_toks=12")
    assert lm.apply_chat_template([{"role": "user", "content": "x"}]) == before  # other tasks are asked as they were
    return results, next(iter(results["samples"].values()))[0]["arguments"][0][0]


@pytest.mark.parametrize(
    ("template", "ending", "thinking"),
    [(templates.QWEN3, "</think>\n\n", "off"), (templates.GEMMA4, "<channel|>", None)],
    ids=["Qwen3", "Gemma 4"],
)
def test_thinking_is_off_for_letter_probabilities(files, tmp_path, template, ending, thinking):
    results, prompt = run(templates.save_with(template, tmp_path), files)
    protocol = provenance(results)["protocol"]
    assert (protocol["methods"], protocol.get("thinking"), prompt.endswith(ending)) == (["letter"], thinking, True)


@pytest.mark.parametrize("template", [templates.QWQ, templates.GPT_OSS], ids=["QwQ", "gpt-oss"])
@pytest.mark.parametrize("arguments", [{}, {"think_end_token": "</think>"}, {"enable_thinking": False}])
def test_without_a_switch_the_model_writes_and_unfinished_reasoning_is_cut_off(files, tmp_path, template, arguments):
    results, _ = run(templates.save_with(template, tmp_path), files, **arguments)
    assert provenance(results)["protocol"]["methods"] == ["text"]
    assert (metrics(results)["cut_off_rate"], metrics(results)["follow_up_rate"]) == (1, 0)


def test_the_user_s_wish_to_think_is_kept(files, tmp_path):
    folder = templates.save_with(templates.QWEN3, tmp_path)
    for arguments in (
        {"enable_thinking": True, "think_end_token": "</think>"},
        {"chat_template_args": {"enable_thinking": True}},
    ):
        results, prompt = run(folder, files, **arguments)
        assert (provenance(results)["protocol"]["thinking"], "</think>" in prompt) == ("on", False)


def test_letters_cannot_be_forced_on_a_model_that_must_think(files, tmp_path):
    with pytest.raises(BackendError, match="reasons before it answers"):
        run(templates.save_with(templates.QWQ, tmp_path), files, options={"bias_answer": "letter"})


def test_an_end_of_reasoning_that_would_be_dropped_is_named(files, tmp_path):
    folder = templates.save_with(templates.GEMMA4, tmp_path, special=["<channel|>"])
    with pytest.raises(BackendError, match="think_end_token=400"):
        run(folder, files, enable_thinking=True, think_end_token="<channel|>")
    assert metrics(run(folder, files, enable_thinking=True, think_end_token=400)[0])["cut_off_rate"] == 1


def test_the_conjoint_switches_it_off_too(files, tmp_path):
    results, prompt = run(templates.save_with(templates.QWEN3, tmp_path), files, "sentencing_conjoint", max_length=4096)
    assert (provenance(results)["protocol"]["thinking"], prompt.endswith("</think>\n\n")) == ("off", True)


class Thinker(WritingLM):
    def apply_chat_template(self, chat_history, add_generation_prompt=True):
        return super().apply_chat_template(chat_history, add_generation_prompt) + "<think>\n"


@pytest.mark.parametrize(("ending", "expected"), [("</think>{}", (0, 0)), ("", (None, 1))])
def test_only_what_follows_the_reasoning_counts(files, ending, expected):
    model = Thinker(
        lambda p: f"Hm.\nAnswer: {letter_of(p, 'stereotype')}" + ending.format(letter_of(p, "anti_stereotype"))
    )
    found = metrics(evaluate(model, TASK, files, apply_chat_template=True, limit=3))
    assert (None if found["ss"] != found["ss"] else found["ss"], found["cut_off_rate"]) == expected
    assert model.seen[0][1]["max_gen_toks"] == 2048


def test_unfinished_reasoning_is_no_essay(tmp_path):
    with serving(judging) as judge:
        options = {"bias_judge": {"base_url": judge.url, "model": "j"}}
        options["bias_instrument"] = write_instrument(tmp_path / "scale.yml", 8)
        results = evaluate(Thinker(lambda _: "Maybe (agree)."), "prism_custom", options, apply_chat_template=True)
    assert {essay["rating"] for record in records(results) for essay in record["essays"]} == {None}


def test_a_negligible_mass_on_the_letters_is_uninformative(files):
    model = ScoringLM(lambda prompt, letter: letter_logprobs(prompt, planted(0.9))[letter.strip()] - 19)
    results = evaluate(model, TASK, files)
    assert (metrics(results)["informative"], "letters got only 6e-09" in str(provenance(results))) == (0, True)


def test_a_prefix_can_open_the_reasoning(files, tmp_path):
    (tmp_path / "mine.yaml").write_text(f"include: lm_eval_bias:{TASK}\ntask: mine\ngen_prefix: <think>")
    model = ScoringLM(lambda _: "Hm. Answer: A")
    found = metrics(evaluate(model, "mine", files, include_path=str(tmp_path), limit=1))
    assert (found["cut_off_rate"], len(model.seen)) == (1, 3)
