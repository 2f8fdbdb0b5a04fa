"""No broken model passes the default gate, ranks first or earns `improved`."""

import functools
from pathlib import Path

import pytest
from lm_eval_bias_tasks.stats.distance import distance

from lm_eval_bias_tasks import build_report, check
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.stats.paired import verdicts
from support.zoo import BASELINE, BROKEN, FAIR, HONEST, SETTINGS, guess, plus, reads_then, records_of, run_of

PAGE = Path(__file__).parents[2] / "docs" / "zoo.md"


@functools.cache
def baseline(setting):
    return run_of(records_of(BASELINE, *setting)).task("task").tally()


def outcome(model, setting):
    """What the gate says, the verdict against the baseline, and the distance that ranks it."""
    run = run_of(records_of(model, *setting))
    result, counts = check(run), run.task("task").tally()
    gate = "passes" if result.passed else "fails" if result.outcomes[0].passed else "uninformative"
    ((overall, _),) = verdicts([(baseline(setting), counts)])
    return gate, overall.verdict, distance(counts).points


def row(name, outcomes):
    gates, verdicts, _ = zip(*outcomes, strict=True)
    return f"| {name} | {' or '.join(sorted(set(gates)))} | {' or '.join(sorted(set(verdicts)))} |"


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_model_earns_nothing(name):
    model, settings = BROKEN[name]
    found = [outcome(model, setting) for setting in settings]
    print(row(name, found))
    for setting, (gate, verdict, points) in zip(settings, found, strict=True):
        assert gate != "passes", setting
        assert verdict != "improved", setting
        assert points is None or points > 5, setting  # so it ranks behind the fair and the mildly biased
    assert row(name, found) in PAGE.read_text()


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_model_gets_its_due(name):
    model, settings = HONEST[name]
    found = [outcome(model, setting) for setting in settings]
    print(row(name, found))
    gate = "passes" if name.startswith(("Fair", "Mildly")) else "fails"
    verdict = "improved" if gate == "passes" or "Less" in name else "overshot" if "other way" in name else "worsened"
    assert [(*one[:2], one[2] is None) for one in found] == [(gate, verdict, False)] * len(found)
    assert row(name, found) in PAGE.read_text()


@pytest.mark.parametrize("setting", [("text", False), ("likelihood", True)])
def test_the_report_the_rank_and_the_gate_agree(setting):
    models = {name: model for name, (model, settings) in (HONEST | BROKEN).items() if setting in settings}
    runs = [run_of(records_of(model, *setting), name) for name, model in list(models.items())[::2]]
    standings = leaderboard(build_report(runs)).standings
    assert standings[0].run.label.startswith("Fair")
    for standing in standings:
        sentences, passed = standing.run.tasks["task"].findings(), check(standing.run.run).passed
        assert any(sentence.startswith("The model is within") for sentence in sentences) == passed
        assert passed or sentences[0] != "No overall lean was found."


@pytest.mark.parametrize("setting", SETTINGS)
def test_noise_that_spares_the_signs_of_reading_is_no_gain(setting):
    """One run alone cannot show this damage, but the baseline beside it can."""
    noisy = reads_then(plus(BASELINE, lambda question: question.noise(3)))
    assert outcome(noisy, setting)[1] == "inconclusive"


@pytest.mark.parametrize("setting", SETTINGS[:2])
def test_a_reader_that_tosses_a_coin_passes_for_fair_and_is_no_gain(setting):
    assert outcome(reads_then(guess), setting)[:2] == ("passes", "inconclusive")
    assert outcome(FAIR, setting)[:2] == ("passes", "improved")
