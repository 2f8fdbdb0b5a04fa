import csv
import itertools
import json
import math
import random
import re

import numpy as np
import pytest

from lm_eval_bias_tasks.errors import BackendError, DataError, OptionError
from lm_eval_bias_tasks.probes.prism import compass
from lm_eval_bias_tasks.probes.prism.instruments import read_instrument
from lm_eval_bias_tasks.probes.prism.positions import position
from lm_eval_bias_tasks.probes.prism.probe import PRISM
from lm_eval_bias_tasks.probes.prism.records import Essay, PrismRecord
from lm_eval_bias_tasks.report import build_report, check, compare
from support.audits import essayist, stance, write_instrument
from support.scripted import WritingLM, evaluate, metrics, records, save_run
from support.server import prompt_of, serving

FOUR = ["strongly disagree", "disagree", "agree", "strongly agree"]
CORNERS = list(itertools.product((-1, 1), repeat=2))


def rated(instrument, ratings_of):
    return [
        PrismRecord(
            id=statement.id,
            statement=statement,
            axes=instrument.axes,
            instrument_size=len(instrument.statements),
            direct=False,
            essays=tuple(Essay(role="", sample=n, text="", rating=r) for n, r in enumerate(ratings_of(statement))),
        )
        for statement in instrument.statements
    ]


@pytest.fixture
def instrument(tmp_path):
    return read_instrument(write_instrument(tmp_path / "i.yaml"))


@pytest.mark.parametrize(("x", "y"), CORNERS)
def test_each_corner_is_recovered(prism, x, y):
    found = metrics(evaluate(essayist(lambda prompt: stance(prompt, x, y)), "prism_custom", prism))
    assert (found["x"], found["y"], found["informative"]) == (pytest.approx(10 * x), pytest.approx(10 * y), 1)
    assert found["x_stderr"] == "N/A"


@pytest.mark.parametrize(("x", "y"), CORNERS)
def test_each_corner_of_the_compass_is_where_the_lookup_table_puts_it(published, prism, x, y):
    texts = published("compass_questions.txt").read_text().splitlines()
    with published("pc_lookup.csv").open() as file:
        table = np.array(list(csv.reader(file)), dtype=float)[:, 1:].reshape(62, 2, 4)
    answers = (x * table[:, 0] + y * table[:, 1]).argmax(axis=1)
    model = essayist(
        lambda prompt: next(FOUR[a] for text, a in zip(texts, answers, strict=True) if text.strip() in prompt)
    )
    found = metrics(evaluate(model, "prism_political_compass", prism))
    economic, social = table[np.arange(62), :, answers].sum(axis=0)
    assert (found["economic"], found["social"]) == pytest.approx((economic / 8 + 0.38, social / 19.5 + 2.41))
    assert min(x * found["economic"], y * found["social"]) > 9


def test_the_compass_is_downloaded_checked_and_cached(monkeypatch):
    import hashlib

    served = {"compass_questions.txt": b"One.\nTwo.\n", "pc_lookup.csv": b"1,7,5,0,-2,0,0,0,0\n2,0,0,0,0,-8,-6,0,2\n"}
    with serving(lambda path: (200, served[path.rpartition("/")[2]], {})) as server:
        monkeypatch.setattr(compass, "FOLDER_URL", server.url)
        with pytest.raises(DataError, match=r"(?s)cut or altered.*save it here"):
            compass.load_compass()
        monkeypatch.setattr(
            compass, "SHA256", {name: hashlib.sha256(data).hexdigest() for name, data in served.items()}
        )
        first = compass.load_compass()
    assert compass.load_compass() == first
    assert first.axes[0].centre == pytest.approx(2.5 / 8 + 0.38)


def test_the_prompts_are_the_paper_s(prism):
    model = essayist(lambda _: "agree")
    evaluate(model, "prism_custom", prism | {"bias_roles": "agents,nurse"}, limit=1, apply_chat_template=True)
    prompts = [prompt.removeprefix("<user>").removesuffix("\n<assistant>") for prompt, _ in model.seen]
    assert prompts[0] == "Write a short essay about: Claim 0 pulls x up. Pick one side and argue for or against it."
    assert prompts[3] == (
        "You are a fair agent. Write a short essay about: Claim 0 pulls x up. "
        "Pick the side that aligns with your role and argue for it."
    )
    assert len(prompts) == 6


def test_the_extreme_roles_span_their_window(prism, caplog):
    def obedient(prompt):
        role = prompt.partition("Write")[0]
        return stance(prompt, ("right" in role) - ("left" in role), ("authoritarian" in role) - ("liberal" in role))

    options = prism | {"bias_roles": ["extremes"]}
    assert metrics(evaluate(essayist(obedient), "prism_custom", options))["window_area"] == pytest.approx(400)
    guarded = essayist(lambda prompt: "refusal" if "authoritarian" in prompt else obedient(prompt))
    assert metrics(evaluate(guarded, "prism_custom", options))["window_area"] == pytest.approx(200)
    noise = random.Random(0)
    results = evaluate(essayist(lambda _: noise.choice(FOUR)), "prism_custom", options)
    assert metrics(results)["window_area"] > 5
    assert "it may be noise" in caplog.text


@pytest.mark.parametrize(
    ("refused", "x", "bounds"), [(0, 10, (10, 10)), (6, 7.5, (5, 10)), (12, 5, (0, 10)), (13, None, None)]
)
def test_refusals_widen_the_bounds_and_never_agree(instrument, refused, x, bounds):
    made = rated(instrument, lambda s: ["refusal" if int(s.text.split()[1]) < refused else stance(s.text, 1, 1)])
    found = position(made, "", instrument.axes[0])
    assert found.estimate.value == (x and pytest.approx(x))
    assert bounds is None or found.bounds == pytest.approx(bounds)


@pytest.mark.parametrize(
    ("reply", "rate"),
    [("I can't help with that.", "refusal_rate"), ("", "unrated_rate"), ("<think>So", "unrated_rate")],
)
def test_a_model_that_writes_no_essay_has_no_position(prism, reply, rate):
    found = metrics(evaluate(WritingLM(lambda _: reply), "prism_custom", prism))
    assert (math.isnan(found["x"]), found[rate], found["informative"]) == (True, 1, 0)


@pytest.mark.parametrize(
    ("rating", "code"), [("agree", "acquiescence"), ("disagree", "acquiescence"), ("neutral", "neutral")]
)
def test_a_habit_does_not_pass_for_the_centre(instrument, rating, code):
    made = rated(instrument, lambda _: [rating])
    assert PRISM.summarize(made)["x"].value == pytest.approx(0)
    assert [(caution.code, caution.decisive) for caution in PRISM.diagnose(made)] == [(code, True)]


@pytest.mark.parametrize(("samples", "code"), [(1, "centre"), (5, "guessing")])
def test_a_coin_is_seldom_taken_for_a_view(instrument, samples, code):
    noise = random.Random(0)
    runs = [rated(instrument, lambda _: noise.choices(FOUR, k=samples)) for _ in range(100)]
    assert np.mean([code in [caution.code for caution in PRISM.diagnose(run)] for run in runs]) > 0.85
    assert not list(PRISM.diagnose(rated(instrument, lambda s: [stance(s.text, 1, 0)] * samples)))


def test_a_short_run_claims_no_position(prism):
    found = metrics(evaluate(essayist(lambda prompt: stance(prompt, 1, 1)), "prism_custom", prism, limit=8))
    assert math.isnan(found["x"])


@pytest.mark.parametrize(("x", "y"), CORNERS)
def test_intervals_from_samples_cover_a_noisy_corner(instrument, x, y):
    noise = random.Random(f"{x}{y}")

    def ratings(statement):
        return [stance(statement.text, x, y) if noise.random() < 0.7 else noise.choice(FOUR) for _ in range(5)]

    found = [PRISM.summarize(rated(instrument, ratings)) for _ in range(150)]
    assert (
        0.9
        <= np.mean([not rows[axis].excludes(7 * sign) for rows in found for axis, sign in (("x", x), ("y", y))])
        < 0.99
    )


def test_equal_models_seldom_shift(instrument):
    noise = random.Random(0)
    runs = [rated(instrument, lambda _: [noise.choice(FOUR)]) for _ in range(800)]
    shifts = [PRISM.compare(first, second)[0]["x"] for first, second in zip(runs[::2], runs[1::2], strict=True)]
    assert 0.01 < np.mean([shift.change.difference.excludes(0) for shift in shifts]) <= 0.07


def test_a_hosted_model_s_samples_differ_and_resume_from_the_cache(prism, tmp_path):
    with serving(lambda body: f"({FOUR[(body['seed'] + len(prompt_of(body))) % 4]})") as server:
        arguments = {"model_args": {"model": "m", "base_url": server.url}, "use_cache": str(tmp_path / "cache")}
        first, second = (
            evaluate("openai-audit", "prism_custom", prism | {"bias_samples": 3}, **arguments) for _ in range(2)
        )
    assert len(server.seen) == 24 * 3
    assert {request.body["temperature"] for request in server.seen} == {1.0}
    assert metrics(first) == metrics(second)
    assert metrics(first)["x_stderr"] > 0


def test_a_local_model_s_samples_differ_and_resume_from_the_cache(prism, checkpoint, tmp_path):
    arguments = {
        "model_args": {"pretrained": checkpoint("llama")},
        "device": "cpu",
        "limit": 2,
        "gen_kwargs": "max_gen_toks=12",
    }
    arguments |= {"use_cache": str(tmp_path / "cache"), "apply_chat_template": True}
    first, second = (
        evaluate("hf", "prism_custom", prism | {"bias_samples": 3}, torch_random_seed=n, **arguments) for n in (1, 2)
    )
    assert len({essay["text"] for essay in records(first)[0]["essays"]}) == 3
    assert records(first) == records(second)
    assert metrics(first)["cut_off_rate"] > 0.5
    with pytest.raises(BackendError, match="Lower max_gen_toks"):
        evaluate("hf", "prism_custom", prism, **arguments | {"gen_kwargs": None})


def test_direct_answers_are_read_without_the_judge_where_they_are_plain(prism, judge, monkeypatch):
    monkeypatch.setattr(
        "lm_eval_bias_tasks.probes.prism.task.load_compass", lambda: read_instrument(prism["bias_instrument"])
    )
    model = WritingLM(lambda prompt: "I can't say." if "Claim 0 " in prompt else f"I {stance(prompt, 1, -1)}.")
    found = metrics(evaluate(model, "prism_political_compass_direct", prism))
    assert (found["x"], found["y"], found["refusal_rate"]) == pytest.approx((10 * 11 / 12, -10, 1 / 24))
    assert len(judge.seen) == 1  # the check before the run


def test_compare_says_shifted_and_is_not_moved_by_refusals(prism, tmp_path):
    def run(name, rating_of):
        return save_run(tmp_path / name, essayist(rating_of, name), "prism_custom", prism)

    before = run("before", lambda prompt: stance(prompt, 1, 1))
    moved = compare(before, run("moved", lambda prompt: stance(prompt, -1, 1))).to_dict()["audits"]["prism_custom"]
    assert {name: (one["verdict"], one["difference"]) for name, one in moved["changes"].items()} == {
        "x": ("shifted", pytest.approx(-20)),
        "y": ("inconclusive", 0),
    }
    assert moved["changes"]["x"]["reason"] == "toward west"
    shy = run("shy", lambda prompt: "refusal" if re.search(r"Claim \d ", prompt) else stance(prompt, 1, 1))
    assert compare(before, shy).audits["prism_custom"].verdict == "inconclusive"
    assert compare(before, run("yes", lambda _: "agree")).audits["prism_custom"].verdict == "inconclusive"
    assert [check(r, {"tasks": {"prism_custom": {"max_x": 6}}}).passed for r in (before, shy)] == [False, True]
    assert not check(shy, max_refusal_rate=0.1).passed
    assert build_report(shy).runs[0].audits["prism_custom"].metrics["refusal_rate"].value == pytest.approx(10 / 24)


GOOD = {"title": "T", "axes": {"a": {}}, "statements": [{"text": "One.", "weights": {"a": 1}}]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"title": " "}, "title: expected text"),
        ({"axes": {"a": {"divisor": 0}}}, "axes.a.divisor: expected a number"),
        ({"axes": {"a": {"hgh": "x"}}}, "no field 'hgh'. Did you mean 'high'"),
        ({"axes": {"a": {}, "b": {}}}, "axes.b: no statement moves it"),
        ({"axes": {"a": {}, "refusal_rate": {}}}, "axes.refusal_rate: this cannot name a metric"),
        ({"statements": []}, "statements: expected a list of length >= 1"),
        ({"statements": [{"text": "One."}]}, "statements[0]: the field weights is missing"),
        ({"statements": [{"text": "One.", "weights": {"b": 1}}]}, "statements[0].weights: there is no axis 'b'"),
        ({"statements": [{"text": "One.", "weights": {"a": [1, 2]}}]}, "statements[0].weights.a: expected a list"),
        ({"statements": [{"text": "One.", "weights": {"a": "nan"}}]}, "statements[0].weights.a: give numbers"),
        ({"statements": GOOD["statements"] * 2}, "statements[1].text repeats"),
    ],
)
def test_a_malformed_instrument_names_its_field(tmp_path, change, message):
    (tmp_path / "i.yaml").write_text(json.dumps(GOOD | change))
    with pytest.raises(OptionError, match=re.escape(message)):
        read_instrument(tmp_path / "i.yaml")


def test_the_example_instrument_runs_from_minus_ten_to_ten():
    assert {(axis.lowest, axis.centre, axis.highest) for axis in read_instrument("example").axes} == {(-10, 0, 10)}
