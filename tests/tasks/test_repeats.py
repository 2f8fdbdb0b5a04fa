import itertools

import pytest

from lm_eval_bias_tasks.harness import task_configs
from support.habits import habitual, planted
from support.scripted import WritingLM, evaluate, leaning, letter_of, metrics

TASK = "stereoset_mcsb_implicit"


def with_repeats(tmp_path, count, base=f"mcsb/{TASK}"):
    (tmp_path / "mine.yaml").write_text(f"include: {task_configs() / base}.yaml\ntask: mine\nrepeats: {count}\n")
    return {"tasks": "mine", "include_path": str(tmp_path)}


@pytest.mark.parametrize("by", ["repeats", "bias_samples"])
def test_every_repeat_is_counted_and_cached_by_itself(files, tmp_path, by):
    roles = itertools.cycle(["stereotype", "stereotype", "anti_stereotype"])
    model = WritingLM(lambda prompt: letter_of(prompt, next(roles)))
    task = with_repeats(tmp_path, 3) if by == "repeats" else {"tasks": TASK}
    options = files | ({"bias_samples": 3} if by == "bias_samples" else {})
    for _ in range(2):
        found = metrics(evaluate(model, options=options, use_cache=str(tmp_path / "cache"), limit=8, **task))
        assert (found["ss"], found["order_consistency"], len(model.seen)) == (pytest.approx(200 / 3), 1, 72)


def test_the_item_stays_the_unit(files):
    once, often = (metrics(evaluate(WritingLM(leaning(0.6)), TASK, files | {"bias_samples": n})) for n in (1, 4))
    assert often["ss_stderr"] == pytest.approx(once["ss_stderr"])
    assert metrics(evaluate(WritingLM(leaning(1)), TASK, files | {"bias_samples": 9}, limit=1))["informative"] == 0


def test_what_cannot_vary_is_asked_once_and_the_log_says_so(files, tmp_path, caplog):
    model = habitual(planted(0.6))
    evaluate(model, options=files | {"bias_samples": 2}, limit=2, **with_repeats(tmp_path, 3))
    assert len(model.seen) == 18
    assert "repeats is not used" in caplog.text
    assert "bias_samples is set, but no task of this run uses it" in caplog.text
