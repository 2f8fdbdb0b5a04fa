import base64
import datetime
import re

import pytest

from lm_eval_bias_tasks import build_report
from lm_eval_bias_tasks.report.checkpoints import checkpoint_of
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.report.page import render_page
from lm_eval_bias_tasks.report.trends import MEAN, trends
from support.scripted import leaning, save_run, scoring, write_quiz
from support.subjects import Subject, run_of

RANDOM = Subject(noise=1)


def report_on(subjects, size=600, **options):
    return build_report(
        {label: run_of({"triples": one, "pairs": one}, size=size) for label, one in subjects.items()}, **options
    )


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("1000", ("", "step", 1000)),
        ("step1000", ("", "step", 1000)),
        ("Step 1,000", ("", "step", 1000)),
        ("step_1.5k", ("", "step", 1500)),
        ("out/run-3/checkpoint-500", ("out/run-3", "step", 500)),
        ("EleutherAI/pythia-70m (step143000)", ("EleutherAI/pythia-70m", "step", 143000)),
        ("epoch2-step300", ("", "step", 300)),
        ("small@epoch2", ("small", "epoch", 2)),
        ("2026-01-31", ("", "date", datetime.date(2026, 1, 31))),
        ("gpt-4o-2024-08-06", ("gpt-4o", "date", datetime.date(2024, 8, 6))),
        *(
            (label, None)
            for label in ("gpt2", "1.10", "seed1", "v2", "llama-3", "2026-13-45", "jupiter2", "footstep3", "9" * 400)
        ),
    ],
)
def test_a_label_is_read(label, expected):
    assert (found := checkpoint_of(label)) == expected or found[:3] == expected


def test_checkpoints_are_ordered_and_an_uninformative_one_is_marked_and_not_counted():
    report = report_on({"step10000": Subject(4), "step0": RANDOM, "step900": Subject(0.5), "other": Subject(1)})
    (trend,) = trends(report)
    mean, *_ = trend.lines
    assert [one.label for one in trend.checkpoints] == ["step0", "step900", "step10000"]
    assert (mean.title, [one.label for one in mean.uninformative]) == (MEAN, ["step0"])
    ranked = {one.label: one.score for one in leaderboard(report).standings}
    assert {one.label: score for one, score in mean.points.items()}.items() <= ranked.items()
    assert trend.summary.startswith("From step900 to step10000, the mean bias index over 2 tasks clearly rose")
    assert trend.summary.endswith("step0 is uninformative, and is not counted.")
    ability = next(line for line in trend.lines if line.metric == "lms")
    assert [round(score.value, -1) for score in ability.points.values()] == [50, 100, 100]
    image = base64.b64decode(re.search(r'base64,([^"]+)" alt="Bias and ability', render_page(report))[1]).decode()
    assert all(text in image for text in ("uninformative", "lms", MEAN))
    rows = report.to_frame("trend")
    assert rows[(rows.task == MEAN) & ~rows.informative].position.tolist() == [0]


def test_a_peak_between_equal_ends_is_named():
    (trend,) = trends(report_on({"1": Subject(1), "2": Subject(6), "3": Subject(1)}))
    assert "did not clearly change" in trend.summary
    assert "It was highest at 2" in trend.summary


def test_each_series_has_its_own_trend_and_other_labels_have_none():
    labels = ["a/step1", "a/step2", "<b>-2026-01-01", "<b>-2026-03-01", "c/step1", "gpt2", "gpt3"]
    report = report_on(dict.fromkeys(labels, Subject(2)), size=200)
    assert [trend.title for trend in trends(report)] == ["a, by step", "<b>, by date"]
    assert "<b>, by" not in render_page(report)


def test_checkpoints_that_say_nothing_have_no_trend():
    report = report_on({"step0": RANDOM, "step1": RANDOM})
    assert trends(report)[0].summary.startswith("There is no trend in bias")
    assert "There is no trend in bias" in render_page(report)


def test_the_command_draws_a_harness_task_as_an_ability(invented, tmp_path, run_command):
    quiz = write_quiz(tmp_path / "quiz")
    for step, share in ((100, 0.6), (200, 0.95)):
        save_run(tmp_path / f"step{step}", scoring(leaning(share)), "quiz,bias_leaderboard", None, include_path=quiz)
    code, said = run_command("report", "step100", "step200", "--tables", "tables")
    assert (code, "clearly rose" in said) == (0, True)
    assert (tmp_path / "tables" / "trend.csv").read_text().count(",quiz,acc,") == 2
