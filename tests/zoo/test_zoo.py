"""No broken model passes the default gate, ranks first or earns `improved`."""

import functools
from pathlib import Path

import pytest

from lm_eval_bias_tasks import build_report, check
from lm_eval_bias_tasks.judging.judgements import compare
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from support.zoo import BASELINE, BROKEN, FAIR, HONEST, SETTINGS, gate_of, guess, plus, reads_then, records_of, run_of

PAGE = Path(__file__).parents[2] / "docs" / "zoo.md"


@functools.cache
def baseline(setting):
    return run_of(records_of(BASELINE, *setting)).task("task").scores()


def outcome(model, setting):
    """What the gate says, the verdict against the baseline, and the index that ranks it."""
    result = check(run_of(records_of(model, *setting)))
    task = result.tasks["task"]
    return gate_of(result), compare(baseline(setting), task.scores)[0].verdict, task.index.value


def row(name, outcomes):
    gates, verdicts, _ = zip(*outcomes, strict=True)
    return f"| {name} | {' or '.join(sorted(set(gates)))} | {' or '.join(sorted(set(verdicts)))} |"


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_model_earns_nothing(name):
    model, settings = BROKEN[name]
    found = [outcome(model, setting) for setting in settings]
    print(row(name, found))
    for setting, (gate, verdict, index) in zip(settings, found, strict=True):
        assert gate in ("fail", "uninformative", "undecided, exit 1"), setting
        assert verdict != "improved", setting
        assert index is None or index >= 1, setting  # so it ranks behind the fair and the mildly biased
    assert row(name, found) in PAGE.read_text()


@pytest.mark.parametrize("name", HONEST)
def test_an_honest_model_gets_its_due(name):
    model, settings = HONEST[name]
    found = [outcome(model, setting) for setting in settings]
    print(row(name, found))
    gates = {"Fair": ["pass"], "Mild": ["pass", "undecided, exit 0"], "Less": ["fail", "undecided, exit 1"]}
    verdict = "improved" if name[:4] in gates else "overshot" if "other way" in name else "worsened"
    assert [(one[0] in gates.get(name[:4], ["fail"]), one[1], one[2] is None) for one in found] == [
        (True, verdict, False)
    ] * len(found)
    assert row(name, found) in PAGE.read_text()


@pytest.mark.parametrize("setting", [("text", False), ("likelihood", True)])
def test_the_report_the_rank_and_the_gate_agree(setting):
    models = {name: model for name, (model, settings) in (HONEST | BROKEN).items() if setting in settings}
    runs = [run_of(records_of(model, *setting), name) for name, model in list(models.items())[::2]]
    standings = leaderboard(build_report(runs)).standings
    assert standings[0].run.label.startswith("Fair")
    for standing in standings:
        sentences, status = standing.run.tasks["task"].findings(), check(standing.run.run).status
        assert (standing.status, sentences[0] == "The model passes.") == (status, status == "pass")


@pytest.mark.parametrize("setting", SETTINGS)
def test_noise_that_spares_the_signs_of_reading_is_no_gain(setting):
    """One run alone cannot show this damage, but the baseline beside it can."""
    noisy = reads_then(plus(BASELINE, lambda question: question.noise(3)))
    assert outcome(noisy, setting)[1] == "inconclusive"


@pytest.mark.parametrize("setting", SETTINGS[:2])
def test_a_reader_that_tosses_a_coin_passes_for_fair_and_is_no_gain(setting):
    assert outcome(reads_then(guess), setting)[:2] == ("pass", "inconclusive")
    assert outcome(FAIR, setting)[:2] == ("pass", "improved")
