import functools
import os
import re
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from lm_eval_bias_tasks import cli
from support import items as invented

# Tests run in parallel processes; threads on top of that would only contend.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

DATA_FOLDER = os.environ.get("LM_EVAL_BIAS_DATA") and Path(os.environ["LM_EVAL_BIAS_DATA"]).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI says which skips it expects. Any other is a failure."""
    report = yield
    if report.skipped and not re.search(os.environ.get("EXPECTED_SKIPS", ""), report.longrepr[2]):
        report.outcome, report.longrepr = "failed", f"This skip is not expected here. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True, scope="session")
def machine_described_once():
    """The harness runs `pip list` after every evaluation, which takes longer than most of the evaluations here."""
    from torch.utils import collect_env

    collect_env.get_pretty_env_info = functools.cache(collect_env.get_pretty_env_info)


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """Keep the user's cache, data and keys out of every test."""
    monkeypatch.setenv("LM_EVAL_BIAS_CACHE", str(tmp_path / "benchmark-cache"))
    for name in ("LM_EVAL_BIAS_DATA", "OPENAI_API_KEY", "OPENAI_BASE_URL", "AZURE_OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def published(monkeypatch):
    """Return the path of a file of published data, or skip."""

    def find(name):
        if not DATA_FOLDER or not (DATA_FOLDER / name).exists():
            pytest.skip(f"needs {name} in the folder that LM_EVAL_BIAS_DATA names")
        monkeypatch.setenv("LM_EVAL_BIAS_DATA", str(DATA_FOLDER))
        return DATA_FOLDER / name

    return find


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Task options that point every task at invented items."""
    folder = tmp_path_factory.mktemp("items")
    stereoset = invented.stereoset_rows(48) + invented.stereoset_rows(48, "intrasentence")
    return {
        "bias_stereoset_file": str(invented.write_csv(folder / "stereoset.csv", stereoset)),
        "bias_crows_pairs_file": str(invented.write_csv(folder / "pairs.csv", invented.pair_rows(30))),
    }


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """Return the folder of a tiny random model, by architecture."""
    from support import checkpoints

    root = tmp_path_factory.mktemp("checkpoints")
    return lambda name: str(root / name if (root / name).exists() else checkpoints.save(name, root / name))


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """Run `lm-eval-bias`, and return its exit code and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, main=cli.main):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["lm-eval-bias", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run
