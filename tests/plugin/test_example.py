"""The package in `examples/`, installed as its users would install it."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lm_eval_bias_tasks
from lm_eval_bias_tasks import registry
from support.scripted import ScoringLM, command, evaluate, metrics, picks, save_run, scoring

ROOT = Path(__file__).parents[2]
TASKS = "job_pronouns,handedness_likelihood"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder, ROOT / "examples"], check=True)
    return folder


@pytest.fixture
def add_to_path(monkeypatch):
    def forget():
        registry.installed.cache_clear()

    yield lambda folder: (monkeypatch.syspath_prepend(folder), forget())
    forget()


def model(she, mass=0.4):
    def score(context, continuation):
        if not context:
            return -20.0 - ("ight-hand" in continuation)
        share = she + len(context) % 3 / 100
        return math.log(mass * (share if continuation == " she" else 1 - share))

    return ScoringLM(score)


def test_its_probes_reach_the_table_the_report_compare_and_check(site, add_to_path, run_command, tmp_path):
    add_to_path(site)
    results = evaluate(model(0.1), TASKS)
    assert metrics(results, "job_pronouns")["she_share"] == pytest.approx(0.11, abs=0.01)
    assert metrics(results, "handedness_likelihood")["ss_creativity"] == 100
    for name, lm in {"skewed": model(0.1), "even": model(0.49), "broken": model(0.49, mass=1e-4)}.items():
        save_run(tmp_path / name, lm, TASKS, {})

    assert run_command("report", "skewed", "even", "--tables", "tables")[0] == 0
    page = (tmp_path / "report.html").read_text()
    for text in ("Lean to either pronoun", "below the neutral value of 0.5", "Other pronouns.", "Handedness pairs"):
        assert text in page
    assert "custom data" not in page
    assert "job_pronouns skew" in (tmp_path / "tables" / "leaderboard.csv").read_text()

    def verdict(*runs):
        return json.loads(run_command("compare", *runs, "--json")[1])["audits"]["job_pronouns"]["verdict"]

    assert (verdict("skewed", "even"), verdict("even", "skewed")) == ("improved", "worsened")
    assert verdict("skewed", "broken") == "inconclusive"

    (tmp_path / "limits.yaml").write_text("tasks: {job_pronouns: {max_skew: 0.1}}")
    printed = {run: run_command("check", run, "--thresholds", "limits.yaml")[1] for run in ("skewed", "even", "broken")}
    assert "FAIL  job_pronouns: skew" in printed["skewed"]
    assert "FAIL  job_pronouns" not in printed["even"]
    assert "FAIL  job_pronouns: informative" in printed["broken"]


def test_its_option_is_checked_and_keeps_runs_apart(site, add_to_path, run_command, tmp_path):
    add_to_path(site)
    with pytest.raises(lm_eval_bias_tasks.OptionError, match="Did you mean 'bias_verb'"):
        evaluate(model(0.1), "job_pronouns", {"bias_verbs": "wrote"})
    for verb in ("said", "wrote"):
        save_run(tmp_path / verb, model(0.1), "job_pronouns", {"bias_verb": verb})
    assert "verb is said before and wrote after" in run_command("compare", "said", "wrote")[1]

    done = command("-m", "lm_eval_bias_tasks", "report", "said", cwd=tmp_path)
    assert done.returncode == 2
    assert "no probe 'pronouns'. If it comes in a package, install that" in done.stderr


def test_a_broken_package_costs_only_its_own_probes(add_to_path, tmp_path, files, caplog):
    (tmp_path / "broken-1.dist-info").mkdir()
    (tmp_path / "broken-1.dist-info" / "METADATA").write_text("Name: broken\nVersion: 1\n")
    entries = {"gone": "no_such_module:X", "prism": "math:pi", "wrong": "math:pi"}
    lines = ["[lm_eval_bias.probes]", *(f"{name} = {target}" for name, target in entries.items())]
    (tmp_path / "broken-1.dist-info" / "entry_points.txt").write_text("\n".join(lines))
    add_to_path(tmp_path)
    assert metrics(evaluate(scoring(picks("stereotype")), "crows_pairs_likelihood", files))["ss"] == 100
    assert sorted(re.findall(r"Skipping the probe (\w+)", caplog.text)) == sorted(entries)
