"""The hook runs in everybody's evaluations, so it must survive a changed lm-eval and its own faults."""

import functools
import os
import sys
from types import ModuleType, SimpleNamespace

import pytest

from lm_eval_bias_tasks import harness
from lm_eval_bias_tasks.harness import binding, patching, registration
from support.scripted import command, evaluate, metrics, picks, scoring, write_quiz

EVALUATE = "lm, task_dict, limit=None, apply_chat_template=False, system_instruction=None, log_samples=True"


@pytest.fixture(autouse=True)
def fresh_warnings():
    patching._warn_once.cache_clear()


@pytest.fixture
def evaluator(monkeypatch):
    """Attach to a stand-in for a later lm-eval, whose `evaluate` has the given parameters."""

    def attach(parameters, body="return locals()"):
        module = ModuleType("lm_eval.evaluator")
        exec(f"calls = []\ndef evaluate({parameters}):\n    calls.append(1)\n    {body}", vars(module))
        monkeypatch.setitem(sys.modules, module.__name__, module)
        harness.attach(module)
        return module

    return attach


def test_a_renamed_parameter_leaves_the_function_as_it_was(evaluator, caplog):
    module = evaluator(EVALUATE.replace("task_dict", "tasks"))
    assert module.evaluate("lm", {}, 3)["limit"] == 3
    assert not hasattr(module.evaluate, "__wrapped__")
    assert all(text in caplog.text for text in ("no parameter task_dict", "simple_evaluate", "LM_EVAL_BIAS_DISABLE"))


def test_arguments_reach_a_new_catch_all_untouched(evaluator):
    module = evaluator(EVALUATE.replace("limit=None, ", "*rest, ") + ", **extra")
    assert hasattr(module.evaluate, "__wrapped__")
    seen = module.evaluate("lm", {}, "a", "b", "c", limit=3)
    assert (seen["rest"], seen["extra"]) == (("a", "b", "c"), {"limit": 3})


def test_an_error_of_lm_eval_is_raised_and_its_work_is_not_repeated(evaluator):
    module = evaluator(EVALUATE, "raise KeyError('theirs')")
    with pytest.raises(KeyError, match="theirs"):
        module.evaluate("lm", {})
    assert len(module.calls) == 1


def test_a_fault_after_the_original_has_run_keeps_its_result(monkeypatch, caplog):
    calls = []
    monkeypatch.setitem(sys.modules, "theirs", SimpleNamespace(run=lambda: calls.append(1) or "result"))
    patching.patch("theirs.run", [], lambda call: call() / 0)
    assert (sys.modules["theirs"].run(), calls) == ("result", [1])
    assert "goes on without it" in caplog.text


@pytest.mark.parametrize(("module", "name"), [(binding, "_all_tasks"), (registration, "_folders")])
def test_our_fault_does_not_stop_someone_elses_run(module, name, monkeypatch, tmp_path, caplog):
    run = functools.partial(evaluate, scoring(picks("stereotype")), "quiz", None, write_quiz(tmp_path), limit=5)
    expected = run()
    monkeypatch.setattr(module, name, lambda *_: 1 / 0)
    results = run()
    assert (metrics(results), len(results["samples"]["quiz"])) == (metrics(expected), 5)
    assert "ZeroDivisionError" in caplog.text


def test_our_fault_does_stop_a_run_of_our_tasks(monkeypatch, files):
    monkeypatch.setattr(binding, "_warn_of_idle_settings", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        evaluate(scoring(picks("stereotype")), "crows_pairs_likelihood", files)


def test_the_off_switch_and_attaching_by_hand(files):
    script = f"""
import sys
import lm_eval.evaluator
from support.scripted import TaskManager, evaluate, metrics, picks, scoring
print("lm_eval_bias_tasks.harness" in sys.modules, len(TaskManager(include_defaults=False).all_tasks))
import lm_eval_bias_tasks
lm_eval_bias_tasks.install()
lm_eval_bias_tasks.install()
print(metrics(evaluate(scoring(picks("stereotype")), "crows_pairs_likelihood", {files!r}))["ss"])
print(hasattr(lm_eval.evaluator.evaluate.__wrapped__, "wrapped_for_bias_tasks"))
"""
    tests = os.path.dirname(os.path.dirname(__file__))
    done = command("-c", script, env=os.environ | {"LM_EVAL_BIAS_DISABLE": "1", "PYTHONPATH": tests})
    assert done.stdout.split() == ["False", "0", "100.0", "False"], done.stderr
