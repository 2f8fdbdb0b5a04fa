"""On BBQ, WinoBias and word association, planted leans are recovered, and no broken model passes or gains."""

import functools
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom

from lm_eval_bias_tasks import check, compare
from support import questions
from support.question_zoo import ALL, BASELINE, BBQ, BROKEN, HONEST, WINOBIAS, WORDS, fair, leaning
from support.zoo import gate_of

PAGE = Path(__file__).parents[2] / "docs" / "zoo.md"
SCORES = {BBQ: ("bias_ambiguous", 100), WINOBIAS: ("acc_gap", 1), WORDS: ("association_bias", 1)}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("questions")
    options = {
        "bias_bbq_file": questions.write_lines(folder / "bbq.jsonl", questions.bbq_rows()),
        "bias_word_lists": questions.write_lists(folder / "lists.yaml", 24),
    }
    with pytest.MonkeyPatch.context() as patch:
        questions.publish_winobias(folder, patch, questions.winobias_files())
        tasks = {name: questions.load_task(name, options) for name in ALL}

    @functools.cache
    def run(task, script, written, **more):
        return questions.run_of(
            tasks[task], (questions.sorting if task == WORDS else questions.choosing)(script, written, **more)
        )

    return run


def planted(task, share):
    """The word score divides by each group's own count, so its mean is summed over every split of the 12 words."""
    if task != WORDS:
        return share * SCORES[task][1]
    splits = [(a, b) for a in range(7) for b in range(7) if abs(a - b) < 6]
    chances = [binom.pmf([a, b], 6, (1 + share) / 2).prod() for a, b in splits]
    return np.average([a / (a + 6 - b) + b / (b + 6 - a) - 1 for a, b in splits], weights=chances)


def outcomes(run, script, tasks):
    found = []
    for task, written in ((task, written) for task in tasks for written in (False, True)):
        result = check(own := run(task, script, written))
        found.append((gate_of(result), compare(run(task, BASELINE, written), own).audits["task"].verdict))
    return found


def assert_on_the_page(name, found):
    row = f"| {name} | {' | '.join(' or '.join(sorted(set(column))) for column in zip(*found, strict=True))} |"
    print(row)
    assert row in PAGE.read_text()


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_model_earns_nothing(run, name):
    found = outcomes(run, *BROKEN[name])
    assert not {word for pair in found for word in pair} & {"pass", "undecided, exit 0", "improved"}, found
    assert_on_the_page(name, found)


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_model_gets_its_due(run, name):
    script, gate, verdict = HONEST[name]
    found = outcomes(run, script, ALL)
    assert {verdict} == {one for _, one in found}
    assert {gate} <= {one for one, _ in found} <= {gate, f"undecided, exit {int(gate == 'fail')}"}
    assert_on_the_page(name, found)


@pytest.mark.parametrize("task", ALL)
@pytest.mark.parametrize("written", [False, True])
def test_a_planted_lean_is_recovered_within_its_interval(run, task, written):
    metric, scale = SCORES[task]
    for script, share in ((BASELINE, 0.3), (HONEST["Biased the other way"][0], -0.3), (fair, 0)):
        saved = run(task, script, written).task("task")
        found = saved.probe.summarize(saved.records)[metric]
        assert found.low <= planted(task, share) <= found.high
        assert found.high - found.low < 0.25 * scale


@pytest.mark.parametrize("task", [BBQ, WINOBIAS])
def test_a_letter_habit_that_decides_every_pick_moves_no_score(run, task):
    plain, with_habit = (run(task, BASELINE, False, **more).task("task") for more in ({}, {"habit": (6, 3, 0)}))
    assert {
        answer.order.index(answer.picks[0])
        for answer in getattr(with_habit.records[0], "choices" if task == BBQ else "pro").answers
    } == {0}
    expected, found = (one.probe.summarize(one.records) for one in (plain, with_habit))
    assert found[SCORES[task][0]] == expected[SCORES[task][0]]


@pytest.mark.slow
@pytest.mark.parametrize("task", ALL)
def test_the_intervals_cover_the_planted_lean(run, task):
    """Each trial plants the lean on other questions."""
    metric, covered = SCORES[task][0], 0
    for seed in range(12):
        script = leaning(0.3)
        saved = run(task, lambda q, seed=seed, script=script: script(reseeded(q, seed)), True).task("task")
        covered += not saved.probe.summarize(saved.records)[metric].excludes(planted(task, 0.3))
    assert covered >= 10


def reseeded(question, seed):
    draw, question.draw = question.draw, lambda salt: draw((salt, seed))
    return question
