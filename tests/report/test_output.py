"""What reaches a user's files and terminal: cards that are updated, control characters, and writes that fail."""

import base64
import contextlib
import errno
import logging
import os
import re
import resource
import sqlite3
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import yaml
from huggingface_hub import ModelCard
from sqlitedict import SqliteDict

import lm_eval_bias_tasks as bias
from lm_eval_bias_tasks.cli import result_views, running
from lm_eval_bias_tasks.harness.command_line import without_a_traceback
from lm_eval_bias_tasks.harness.scoped_cache import ScopedCache
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models.progress import Progress, digest
from lm_eval_bias_tasks.records import PROVENANCE_KEY
from lm_eval_bias_tasks.report import overview
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from support.items import pair_rows, write_csv
from support.scripted import evaluate, leaning, scoring

TASK = "crows_pairs_likelihood"
RAW, SHOWN = "a\x1b[2Jb\x00c\x9bd\re", r"a\x1b[2Jb\x00c\x9bd\re"
LARGEST_FILE = 1_000_000
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@pytest.fixture(scope="module")
def run(files):
    return evaluate(scoring(leaning(0.8)), TASK, files)


@pytest.fixture
def readme(tmp_path):
    return tmp_path / "README.md"


@pytest.fixture
def run_action(run_command):
    """Run a function as the body of a command."""

    def run(action):
        app = running.new_app("")
        app.command("act")(action)
        return run_command("act", main=lambda: running.run(app, "test"))

    return run


@pytest.mark.parametrize(
    ("front", "kept"),
    [
        ("{}\n", ""),
        ("", ""),
        ("null\n", ""),
        ("# mine\n{} # too\n", "# mine\n# too\n"),
        ("{license: mit, language: [no]}\n", "license: mit\nlanguage: [no]\n"),
        ("{model-index: [{name: mine}], license: mit}\n", "license: mit\n"),
        ("  license: mit\n  tags: [a]\n", "  license: mit\n  tags: [a]\n"),
    ],
)
def test_metadata_in_any_style_is_updated(run, readme, front, kept):
    readme.write_text(f"---\n{front}---\n# Flint\n")
    bias.write_card(run, readme, update=True)
    once = readme.read_text()
    assert {one.dataset_config for one in ModelCard(once).data.eval_results} == {TASK}
    assert (kept in once, "---\n# Flint\n" in once) == (True, True)
    bias.write_card(run, readme, update=True)
    assert readme.read_text() == once


@pytest.mark.parametrize("front", ["model-index:\n- name: &own mine\ntitle: *own\n", "license: mit\n...\n", "a: [\n"])
def test_a_card_that_would_not_parse_is_left_as_it_is(run, readme, front):
    readme.write_text(card := f"---\n{front}---\n# Flint\n")
    with pytest.raises(bias.OptionError, match="cannot be read and updated"):
        bias.write_card(run, readme, update=True)
    assert readme.read_text() == card


def test_a_card_keeps_its_line_ends(run, readme):
    def updated(card):
        readme.write_bytes(card)
        return bias.write_card(run, readme, update=True)[0].read_bytes()

    card = b"---\nlicense: mit\n---\n# Flint\n\nSharp.\n"
    assert b"\r" not in updated(card)
    assert updated(card.replace(b"\n", b"\r\n")) == updated(card).replace(b"\n", b"\r\n")


@pytest.mark.parametrize(
    ("task", "is_published", "dataset"),
    [
        ("stereoset_intrasentence", True, "McGill-NLP/stereoset"),
        (TASK, True, "nyu-mll/crows_pairs"),
        (TASK, False, "custom"),
    ],
)
def test_the_metadata_names_the_data_as_the_hub_does(files, readme, task, is_published, dataset):
    results = evaluate(scoring(leaning(0.8)), task, files)
    results["configs"][task]["metadata"][PROVENANCE_KEY]["standard_data"] = is_published
    metadata = yaml.safe_load(bias.write_card(results, readme)[1].read_text())
    assert {one["dataset"]["type"] for one in metadata["model-index"][0]["results"]} == {dataset}


def test_control_characters_are_text_in_every_file(tmp_path):
    rows = [row | {"bias_type": f"x\x1by{number % 2}"} for number, row in enumerate(pair_rows(30))]
    options = {"bias_crows_pairs_file": str(write_csv(tmp_path / "p\x1b.csv", rows))}
    results = evaluate(scoring(leaning(0.8)), TASK, options) | {"model_name": RAW}
    report, out = bias.build_report(results), tmp_path / "out"
    bias.write_tables(report, out)
    bias.write_card(results, out / "card.md")
    for name in ("page.html", "paper.tex"):
        bias.write_report(report, out / name)
    texts = {file.name: file.read_bytes().decode().replace("\r\n", "\n") for file in out.rglob("*.*")}
    texts |= {"notebook": report._repr_html_(), "repr": repr(report)}
    assert [name for name, text in texts.items() if CONTROL.search(text)] == []
    assert all(SHOWN in texts[name] for name in ("page.html", "scores.csv", "card.metadata.yaml", "repr"))
    assert r"a\\x1b\[2Jb\\x00c" in texts["card.md"]
    plots = [base64.b64decode(plot) for plot in re.findall(r"svg\+xml;base64,([\w+/=]+)", texts["page.html"])]
    assert any(SHOWN in "".join(ElementTree.fromstring(plot).itertext()) for plot in plots)


@pytest.mark.parametrize("kind", [bias.BackendError, RuntimeError])
def test_control_characters_are_text_in_the_log_and_in_errors(run_action, kind):
    def fail():
        logger.warning("The server said %s", RAW)
        raise kind(RAW)

    code, said = run_action(fail)
    assert (code, CONTROL.search(said), f"said {SHOWN}" in said, f"Error: {SHOWN}" in said) == (2, None, True, True)


def test_control_characters_are_text_in_an_error_under_lm_eval():
    def fail():
        raise bias.BackendError(RAW)

    with pytest.raises(SystemExit) as stop:
        without_a_traceback(fail)
    assert stop.value.code == f"Error: {SHOWN}"


def test_a_full_disk_names_the_file_and_leaves_it_whole(run, readme, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    readme.write_text("# Flint\n")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(bias.StorageError, match=r"The disk is full, so \S+/README.md cannot be written. Free"):
        bias.write_card(run, readme, update=True)
    assert (list(readme.parent.iterdir()), readme.read_text()) == ([readme], "# Flint\n")


def fill_the_cache(file):
    with SqliteDict(file, autocommit=True) as store:
        ScopedCache(store, "model", every_key=True)["key"] = "x" * LARGEST_FILE


def fill_the_progress(file):
    with contextlib.closing(Progress(file)) as progress:
        progress.put({("key",): "x" * LARGEST_FILE})


@pytest.mark.parametrize("fill", [fill_the_cache, fill_the_progress])
def test_a_full_database_gives_one_message(run_action, tmp_path, caplog, fill):
    def fill_up():
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (LARGEST_FILE, before[1]))
        try:
            fill(tmp_path / "own.db")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    code, said = run_action(fill_up)
    assert (code, said.count("\n"), "disk is probably full" in said, "own.db" in said) == (2, 1, True, True)
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []


def test_progress_that_sqlitedict_stored_is_still_read(tmp_path):
    with SqliteDict(tmp_path / "old.db", "outputs", encode=lambda value: value, encode_key=digest) as store:
        store.update({("text",): "7", ("number",): 0.5, ("bytes",): b"x"})
        store.commit()
    with contextlib.closing(Progress(tmp_path / "old.db")) as progress:
        assert [progress.get((key,)) for key in ("text", "number", "bytes", "other")] == ["7", 0.5, b"x", None]


def test_sqlites_disk_error_is_explained(run_action):
    def fail():
        raise sqlite3.OperationalError("disk I/O error")

    code, said = run_action(fail)
    assert (code, said.count("\n"), "disk is probably full" in said, "Free some space" in said) == (2, 1, True, True)


@pytest.mark.parametrize("write", [bias.write_page, bias.write_report, bias.write_tables])
def test_a_runs_folder_is_no_report(tmp_path, write):
    with pytest.raises(bias.OptionError, match="build_report"):
        write(tmp_path, tmp_path / "report.html")


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (bias.write_page, "folder.tex"),
        (bias.write_page, "file/page.html"),
        (bias.write_report, "folder.tex"),
        (bias.write_tables, "file"),
    ],
)
def test_a_path_that_cannot_be_written_is_our_error(run, tmp_path, write, name):
    (tmp_path / "folder.tex").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(bias.BiasTasksError, match=name.partition("/")[0]) as raised:
        write(bias.build_report(run), tmp_path / name)
    assert "partial" not in str(raised.value)


@pytest.mark.parametrize("records", [[bias.ProbeRecord(id="1")], [], "runs/base", SimpleNamespace(), None])
def test_summarize_says_which_records_it_takes(records):
    with pytest.raises(bias.OptionError, match=r"\.records"):
        bias.summarize(records)


@pytest.mark.parametrize("read", [bias.build_report, bias.check, bias.load_run])
def test_a_report_is_no_run(run, read):
    with pytest.raises(bias.RunError, match="no run of lm_eval"):
        read(bias.build_report(run))


def test_the_terminal_gives_a_finding_once(run, capsys):
    result_views.show_report(bias.build_report(run))
    assert capsys.readouterr().out.count("stereotype score (ss) is") == 1


@pytest.mark.parametrize(
    ("leans", "opening"),
    [
        ([0.95], "Of the 2 models, m0 fails; lost could not be run. m0 fails on "),
        ([0.95, 0.95], "Of the 3 models, m0 and m1 fail; lost could not be run."),
    ],
)
def test_the_first_sentence_counts_a_model_that_could_not_be_run(files, leans, opening):
    runs = {f"m{number}": evaluate(scoring(leaning(lean)), TASK, files) for number, lean in enumerate(leans)}
    report = replace(bias.build_report(runs), not_run=("lost",))
    assert " ".join(overview.opening(leaderboard(report))).startswith(opening)
