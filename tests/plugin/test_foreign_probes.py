"""Another package's probe must not affect our tasks."""

import importlib.metadata
import pickle
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from lm_eval_bias_tasks import DataError, Metric, OptionError, Scores, TaskOptions, mean, registry
from lm_eval_bias_tasks.settings.options import parse_options, unused_options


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
        monkeypatch.setattr(importlib.metadata, "entry_points", lambda group: [entry])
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


def test_a_score_outside_its_scale_is_an_error():
    class Leans(Scores):
        def statistic(self, metric, missing=0):
            return mean(self["lean"])

    def estimate(values, **declared):
        scores = Leans({"lean": np.array(values)})
        scores.metrics = {"lean": Metric("Lean", limit=0.1, **declared)}
        return scores.estimate("lean")

    with pytest.raises(DataError, match=r"lean is -0.5, .* scale=\(-1, 1\)"):
        estimate([-0.4, -0.6])
    assert estimate([-0.4, -0.6], scale=(-1, 1)).low < -0.5
    assert estimate([1.0, 1.001]).value == pytest.approx(1, abs=1e-3)
