"""What was released at 35ec026 keeps working. Never make these files again: they stand for users' programs and data."""

import functools
import importlib
import json
import pkgutil
import shutil
import tomllib
from pathlib import Path

import pytest

from support import stores, surface

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "surface.json").read_text())


def still_takes(old, new):
    """Whether every call that fitted the old parameters fits the new ones."""
    by_position = [[name.rstrip("=") for name in names if name[0] != "*"] for names in (old, new)]
    optional = [{name.strip("*="): name.endswith("=") for name in names} for names in (old, new)]
    return (
        by_position[0] == by_position[1][: len(by_position[0])]
        and optional[0].keys() <= optional[1].keys()
        and all(has_default or optional[0].get(name) is False for name, has_default in optional[1].items())
    )


@pytest.mark.parametrize(
    ("new", "fits"),
    [
        (["a", "b=", "c="], True),
        (["a=", "b="], True),
        (["b=", "a"], False),
        (["a", "b"], False),
        (["a", "*b="], False),
        (["a", "b=", "*c"], False),
    ],
)
def test_the_check_on_parameters_can_fail(new, fits):
    assert still_takes(["a", "b="], new) == fits


def changed_names(path, released):
    module, names = importlib.import_module(path), dict(released)
    exported = {}
    exec(f"from {path} import *", exported)
    assert set(names.pop("__all__")) <= exported.keys()
    found = {name: functools.reduce(getattr, name.split("."), module) for name in names}
    return {name: old for name, old in names.items() if old and not still_takes(old, surface.parameters(found[name]))}


@pytest.mark.parametrize("path", RELEASED["names"])
def test_every_name_imports_and_takes_its_arguments(path):
    assert changed_names(path, RELEASED["names"][path]) == {}


def test_class_paths_and_entry_points_resolve():
    project = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())["project"]
    assert RELEASED["entry_points"].items() <= (project["scripts"] | project["entry-points"]["lm_eval.models"]).items()
    for target in [*RELEASED["classes"], *RELEASED["entry_points"].values()]:
        assert callable(pkgutil.resolve_name(target))


@pytest.mark.parametrize("kind", ["flags", "tasks", "metrics"])
def test_no_flag_task_tag_or_metric_is_gone(kind, tmp_path):
    now = surface.metric_names(tmp_path) if kind == "metrics" else getattr(surface, kind)()
    assert {name: lost for name, old in RELEASED[kind].items() if (lost := set(old) - set(now[name]))} == {}


def test_digests_and_the_folders_of_a_study_are_the_same():
    assert surface.digests() == RELEASED["digests"]


def test_stored_progress_and_ratings_resume_without_a_model(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_EVAL_BIAS_CACHE", str(tmp_path))
    shutil.copy(HERE / "stored_v1.progress", tmp_path)
    shutil.copy(HERE / "stored_v1_ratings.sqlite", tmp_path / "ratings.sqlite")
    assert stores.fill_or_resume(tmp_path, stores.Model(answers=False)) == (8, [("disagree", 2)])
