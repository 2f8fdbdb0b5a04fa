"""Another package's probe must not affect our tasks."""

import importlib.metadata
import pickle
import re
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from lm_eval_bias_tasks import Estimate, Metric, OptionError, Probe, Scores, TaskOptions, mean, registry
from lm_eval_bias_tasks.settings.options import parse_options, unused_options
from lm_eval_bias_tasks.stats.paired import Change


@dataclass(frozen=True)
class Clashing(TaskOptions):
    answer: str = "yes"
    colour: int = 0

    def __post_init__(self):
        if not self.colour:
            raise OptionError("Give a colour.")


def probe(**changed):
    return SimpleNamespace(**{"name": "other", "options_type": Clashing, "task_configs": None} | changed)


@pytest.fixture
def install(monkeypatch):
    def installed(load):
        entry = SimpleNamespace(name="other", value="other:PROBE", load=load)
        # Pydantic looks for plug-ins of its own in the same way, and remembers what it finds.
        groups = {registry.ENTRY_POINT_GROUP: [entry]}
        monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: groups.get(group, []))
        registry.installed.cache_clear()
        return registry.installed()

    yield installed
    registry.installed.cache_clear()


def test_its_types_and_checks_hold_for_its_own_tasks_alone(install):
    assert install(probe)
    with pytest.raises(OptionError, match="bias_answer"):
        parse_options({"bias_answer": "no"})
    assert "bias_colour is set" in unused_options(parse_options({"bias_colour": "3"}), ())[0]
    assert parse_options({"bias_answer": "no", "bias_colour": 3}, Clashing).answer == "no"


@pytest.mark.parametrize(
    "load",
    [
        lambda: sys.exit("Install more."),
        lambda: probe(task_configs=["a", "b"]),
        lambda: probe(options_type=type("Bare", (TaskOptions,), {})),
    ],
)
def test_a_faulty_one_is_skipped_by_name(install, caplog, load):
    assert (install(load), "Skipping the probe other" in caplog.text) == ({}, True)


def test_parsed_options_are_the_released_class():
    from lm_eval_bias_tasks.settings.options import Options

    assert pickle.loads(pickle.dumps(parse_options({}))) == Options()


class Leaning(Probe):
    class LeanScores(Scores):
        def statistic(self, metric, missing=0):
            return mean(self["lean"])

    def __init__(self, **declared):
        self.metrics = {"lean": Metric("Lean", **declared)}

    def scores(self, records):
        return self.LeanScores({"lean": np.array([record.lean for record in records])})

    def on(self, *leans):
        return self.assess([SimpleNamespace(id=str(number), lean=lean) for number, lean in enumerate(leans)])


def test_a_score_outside_its_scale_is_uninformative_and_says_what_to_declare():
    table, (caution,) = Leaning(limit=0.1).on(-0.4, -0.6)
    assert (table["bias_index"].value, caution.decisive) == (None, True)
    assert re.match(r"lean is -0.5, .* scale=\(LOWEST, HIGHEST\)", caution.message)
    # The standard error is 0.1, and t is 12.7 at one degree of freedom.
    assert (table["lean"].low, table["lean"].high) == pytest.approx((-1.77, 0.77), abs=0.005)
    table, cautions = Leaning(limit=0.1, scale=(-1, 1)).on(-0.4, -0.6)
    assert (table["lean"].low < -0.5, table["bias_index"].value, cautions) == (True, pytest.approx(5), [])
    assert Leaning(limit=0.1).on(1.0, 1.001)[1] == []


@pytest.mark.parametrize(
    ("declared", "said"),
    [({"limit": 5}, "the limit 5"), ({"limit": 1}, "the limit 1"), ({"limit": 0.1, "neutral": 50}, "neutral value 50")],
)
def test_a_limit_that_does_not_fit_its_scale_earns_no_status(declared, said):
    table, (caution,) = Leaning(**declared).on(*[101, -100] * 100)
    assert (table["bias_index"].value, caution.decisive, said in caution.message) == (None, True, True)


def test_a_change_beyond_the_declared_scale_lies_inside_its_interval():
    probe = Leaning(limit=0.1)
    before, after = (probe.LeanScores({"lean": np.array(leans)}) for leans in ([0.9, 0.8] * 9, [-0.9, -0.7] * 9))
    before.metrics = after.metrics = probe.metrics
    change = after.change(before, "lean").difference
    assert change.low < change.value < change.high < -1


@pytest.mark.parametrize("declared", [{"higher_is_better": True}, {"higher_is_better": False}, {"neutral": 0.5}])
def test_a_score_that_becomes_undefined_has_not_improved_or_worsened(declared):
    change = Change("lean", Estimate(0.9), Estimate(None), Estimate(None))
    assert Leaning(**declared).shift(change).verdict == "inconclusive"
