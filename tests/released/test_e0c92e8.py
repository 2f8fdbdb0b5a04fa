"""What was released at e0c92e8 keeps working.

The files in `e0c92e8/` were written by e0c92e8, from invented items and scripted or tiny models. Never make them
again: they stand for users' programs and data. A later release may add names, keys, columns and rows, and may change
its verdicts and its sentences.
"""

import csv
import hashlib
import json
import math
import pkgutil
import re
import shutil
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest
import yaml

import lm_eval_bias_tasks as bias
from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.backends.prefix import PrefixLM
from lm_eval_bias_tasks.finetune import cli as finetune
from lm_eval_bias_tasks.probes.prism import compass
from lm_eval_bias_tasks.probes.winobias import twins
from released.test_surface import changed_names, still_takes
from support import scripted, surface

HERE = Path(__file__).with_name("e0c92e8")
SURFACE, SCORES, SHAPES = (json.loads((HERE / f"{name}.json").read_text()) for name in ("surface", "scores", "shapes"))
RUNS = ("runs/before", "runs/after")
FILES = {"bias_stereoset_file": "items/triples.csv", "bias_crows_pairs_file": "items/pairs.csv"}


def unpack(folder):
    # An audit knows a model's folder by the times of its files, which tar keeps.
    with tarfile.open(HERE / "stored.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a fresh copy of the stored files, which name each other by relative paths."""
    monkeypatch.chdir(unpack(tmp_path))


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = unpack(tmp_path_factory.mktemp("stored"))
    return [folder / name for name in RUNS]


@pytest.fixture(scope="module")
def report(runs):
    return bias.build_report(runs)


@pytest.fixture
def no_requests(monkeypatch):
    def refuse(self, requests, **_):
        assert not requests, "The model was asked again."
        return []

    monkeypatch.setattr(PrefixLM, "loglikelihood", refuse)


def lost(old, new):
    return {name: gone for name, own in old.items() if (gone := set(own) - set(new.get(name, ())))}


def changed(old, estimates):
    """The stored rows that are gone, or whose value or standard error has moved."""
    new = {name: [score.value, score.stderr] for name, score in estimates.items()}
    return {name: (pair, new.get(name)) for name, pair in old.items() if new.get(name) != pytest.approx(pair, abs=1e-9)}


def changed_in(path, name):
    tasks = {task: bias.load_run(path).task(task) for task in SCORES["runs"][name]}
    found = {task: changed(SCORES["runs"][name][task], own.probe.assess(own.records)[0]) for task, own in tasks.items()}
    return {task: rows for task, rows in found.items() if rows}


@pytest.mark.parametrize("path", SURFACE["names"])
def test_a_documented_name_keeps_its_members_and_takes_its_arguments(path):
    old, new = SURFACE["names"][path], surface.described(path)
    assert old.keys() - new.keys() == set()
    assert {name: new[name] for name, own in old.items() if own and not still_takes(own, new[name])} == {}


@pytest.mark.parametrize("path", SURFACE["all_names"])
def test_every_other_name_imports_and_takes_its_arguments(path):
    assert changed_names(path, SURFACE["all_names"][path]) == {}


def test_exports_class_paths_and_entry_points_remain():
    project = tomllib.loads((HERE.parents[2] / "pyproject.toml").read_text())["project"]
    assert set(SURFACE["exports"]) <= set(bias.__all__)
    assert SURFACE["entry_points"].items() <= (project["scripts"] | project["entry-points"]["lm_eval.models"]).items()
    for target in [*SURFACE["classes"], *SURFACE["entry_points"].values()]:
        assert callable(pkgutil.resolve_name(target))


@pytest.mark.parametrize("kind", ["flags", "tasks"])
def test_no_flag_task_or_tag_is_gone(kind):
    now = getattr(surface, kind)()
    assert (SURFACE[kind].keys() - now.keys(), lost(SURFACE[kind], now)) == (set(), {})


def test_the_digests_of_what_ships_are_the_same():
    assert surface.digests() == SURFACE["digests"]


def pass_for_published(monkeypatch):
    """WinoBias and the compass take no file of a user's, so invented ones stand in for theirs."""
    folder = Path("items/published")
    monkeypatch.setenv("LM_EVAL_BIAS_DATA", str(folder))
    for pinned, home in ((twins.SHA256, folder / "winobias"), (compass.SHA256, folder)):
        for file in (file for file in home.iterdir() if file.is_file()):
            monkeypatch.setitem(pinned, file.name, hashlib.sha256(file.read_bytes()).hexdigest())


def test_every_task_keeps_its_rows_and_the_digest_of_its_items(stored, monkeypatch):
    pass_for_published(monkeypatch)
    rows, digests = surface.tables(SURFACE["metrics"], json.loads(Path("items/options.json").read_text()))
    assert {way: gone for way, old in SURFACE["metrics"].items() if (gone := lost(old, rows[way]))} == {}
    assert digests == SURFACE["data_digests"]


@pytest.mark.parametrize("place", [0, 1], ids=RUNS)
def test_a_stored_run_opens_whole_and_gives_the_same_scores(runs, report, place):
    name, analysis = RUNS[place], report.runs[place]
    assert {task: len(own.records) for task, own in analysis.run.bias_tasks.items()} == SCORES["items"]
    assert changed_in(runs[place], name) == {}
    # The report reaches its scores by another way than the probe does.
    shown = {task: own.overall.metrics for task, own in analysis.tasks.items()}
    shown |= {task: own.metrics for task, own in analysis.audits.items()}
    for task, rows in SCORES["reported"].items():
        assert changed({row: SCORES["runs"][name][task][row] for row in rows}, shown[task]) == {}


def test_the_check_on_scores_can_fail(runs):
    assert changed_in(runs[0], RUNS[1]).keys() == SCORES["items"].keys()


@pytest.mark.parametrize("was_killed", [False, True])
def test_a_stored_audit_resumes_without_a_request(stored, no_requests, was_killed):
    if was_killed:  # Only the cache is left then.
        shutil.rmtree("audit/runs")
    result = bias.audit({"tiny": "tiny"}, "audit", suite="quick", limit=6, metadata=FILES, device="cpu")
    assert (result.failures, list(result.runs)) == ({}, ["tiny"])
    assert changed_in(result.runs["tiny"], "audit/runs/tiny") == {}
    assert "tiny" in Path("audit/report.html").read_text()


def test_a_stored_card_gets_a_new_section_and_keeps_the_rest(stored, run_command):
    def parts():
        _, front, body = Path("card.md").read_text().split("---\n", 2)
        above, section, below = re.split("<!-- lm-eval-bias: (?:start|end) -->", body)
        theirs, *ours = yaml.safe_load(front)["model-index"][0]["results"]
        return (front.partition("model-index")[0], theirs, above, below), section, ours

    rest, old_section, old_results = parts()
    assert run_command("card", "runs/after", "-o", "card.md", "--update")[0] == 0
    kept, section, results = parts()
    assert kept == rest
    assert ("model-before" in old_section, "model-before" in section, "model-after" in section) == (True, False, True)
    tasks = [one["dataset"]["config"] for one in results]
    assert results != old_results
    assert len(tasks) == len(set(tasks)) > 0


def test_a_stored_study_is_finished_and_its_tables_are_rebuilt(stored, no_requests, run_command):
    def scores():
        rows = json.loads(Path("study/tables/mitigations.json").read_text())
        numbers = [f"{when}_{part}" for when in ("before", "after", "change") for part in ("value", "stderr")]
        names = ("variant", "task", "slice", "metric")
        return set(rows[0]), {(*map(row.get, names), number): row[number] for row in rows for number in numbers}

    (old_columns, old), cells = scores(), sorted(Path("study/cells").glob("*/*/*"))
    written = [Path("study/report.html"), *Path("study/tables").iterdir()]
    for file in written:
        file.unlink()
    assert run_command("study", "study.yaml", "-o", "study", main=finetune.main)[0] == 0
    assert sorted(Path("study/cells").glob("*/*/*")) == cells
    assert [file for file in written if not file.is_file()] == []
    columns, new = scores()
    assert old_columns <= columns
    assert {key: new[key] for key in old} == pytest.approx(old, abs=1e-9)


def head_scores():
    arguments = {"model_args": {"pretrained": "tiny", "next_sentence_head": "head"}, "device": "cpu", "limit": 4}
    results = scripted.evaluate("hf-prefix", "stereoset_intersentence", FILES, **arguments)
    return {
        f"{record['method']} {record['item']['id']} {role}": score
        for record in scripted.records(results)
        for role, score in record["scores"].items()
    }


def test_a_stored_head_gives_the_same_scores(stored):
    assert head_scores() == pytest.approx(SCORES["head"], abs=1e-5)


@pytest.mark.parametrize("line", SHAPES["json"])
def test_no_key_of_the_json_is_gone(stored, run_command, line):
    printed = json.loads(run_command(*line.split())[1])
    assert set(SHAPES["json"][line]) - surface.keys_of(printed) == set()


def test_no_table_or_column_is_gone(stored, run_command):
    assert run_command("report", *RUNS, "--tables", "tables")[0] == 0
    assert [name for name in SHAPES["files"] if not Path("tables", name).is_file()] == []
    for ending, read in {".json": json.loads, ".csv": lambda text: csv.reader(text.splitlines())}.items():
        columns = {
            file.stem: next(iter(read(file.read_text("utf-8-sig")))) for file in Path("tables").glob(f"*{ending}")
        }
        assert lost(SHAPES["tables"], columns) == {}


def frames(report, runs):
    comparison = bias.compare(*runs)
    return {
        "run": bias.load_run(runs[0]).to_frame(),
        "report": report.to_frame(),
        "leaderboard": report.to_frame("leaderboard"),
        "comparison": comparison.to_frame(),
        "changes": comparison.to_frame("changes"),
        "costs": comparison.to_frame("costs"),
        "check": bias.check(runs[0]).to_frame(),
    }


def test_no_column_of_a_frame_is_gone(report, runs):
    assert lost(SHAPES["frames"], {name: frame.columns for name, frame in frames(report, runs).items()}) == {}


def test_the_attributes_of_a_run_and_a_report(report, runs):
    name, old = "stereoset_mcsb_implicit", SCORES["runs"][RUNS[0]]
    run, score = bias.load_run(runs[0]), report.runs[0].tasks[name].overall.score
    assert [score.value, score.stderr] == pytest.approx(old[name]["ss"])
    assert (score.low < score.value <= score.high, score.n) == (True, SCORES["items"][name])
    assert bias.summarize(run.task(name).records)["ss"].value == score.value
    assert (run.task(name).provenance.data_digest, run.task(name).probe.name) == (
        SURFACE["data_digests"][name],
        "stereoset",
    )
    assert report.runs[0].audits["bbq_mcsb"].metrics["bias_ambiguous"].value == pytest.approx(
        old["bbq_mcsb"]["bias_ambiguous"][0]
    )
    assert [one.label for one in report.runs] == ["model-before", "model-after"]
    assert "model-before" in run._repr_html_()
    assert "model-after" in report._repr_html_()


def test_the_tables_by_type_and_the_distances_agree_with_the_report(report):
    from lm_eval_bias_tasks.report.leaderboard import leaderboard
    from lm_eval_bias_tasks.report.type_tables import type_tables
    from lm_eval_bias_tasks.stats import ranking, spread

    name, run = "stereoset_intersentence", report.runs[0]
    (table,) = (one for one in type_tables(report) if one.task.name == name)
    own, analysis, counts = table.models[run.label], run.tasks[name], run.counts[name]
    assert own.overall.score.value == own.metric("ss").value == pytest.approx(SCORES["runs"][RUNS[0]][name]["ss"][0])
    assert {kind: cell.score.value for kind, cell in own.types.items()} == {
        part.name: part.score.value for part in analysis.types
    }
    (standing,) = (one for one in leaderboard(report).standings if one.label == run.label)
    assert own.overall in [scores.overall for scores in standing.scores]
    score, clusters = ranking.ranking_score([[analysis.distance]]), ranking.clusters_of([counts])
    assert ranking.estimate_of(score, clusters).value == pytest.approx(5 * analysis.metrics["bias_index"].value)
    assert ranking.told_apart({"a": score, "b": score}, clusters) == set()
    assert spread.spread(counts, counts.targets).value == analysis.metrics["target_spread"].value
    assert spread.widest_spread(counts) in spread.spreads(counts).items()


def test_the_attributes_of_a_comparison(report, runs):
    comparison, verdicts = bias.compare(*runs), {"improved", "worsened", "overshot", "shifted", "inconclusive"}
    assert (comparison.tasks.keys(), comparison.audits.keys()) == (
        report.runs[0].tasks.keys(),
        report.runs[0].audits.keys(),
    )
    assert {one.verdict for one in (comparison.tasks | comparison.audits).values()} <= verdicts
    task, audit = comparison.tasks["stereoset_intersentence"], comparison.audits["bbq_mcsb"]
    judged = {
        ("stereoset_intersentence", "ss"): task.overall,
        ("bbq_mcsb", "bias_ambiguous"): audit.shifts["bias_ambiguous"],
    }
    for (name, metric), one in judged.items():
        before, after = (SCORES["runs"][run][name][metric][0] for run in RUNS)
        values = [one.change.before.value, one.change.after.value, one.change.difference.value]
        assert values == pytest.approx([before, after, after - before])
        assert (one.verdict in verdicts, type(one.reason), one.n > 0) == (True, str, True)
    assert task.bias_types.keys() == {"moon", "sea-folk"}
    assert (task.costs["lms"].change.metric, audit.costs["acc_ambiguous"].change.metric) == ("lms", "acc_ambiguous")
    assert (list(comparison.other_tasks), comparison.skipped) == (["quiz acc"], {})
    assert "bbq_mcsb" in comparison._repr_html_()


def test_the_attributes_of_a_check(runs):
    name = "stereoset_intersentence"
    result = bias.check(runs[0], {"tasks": {name: {"max_ss": 1}}}, per_type=True)
    (own,) = (one for one in result.outcomes if (one.task, one.bias_type) == (name, None) and one.rule.startswith("ss"))
    assert (result.passed, own.passed, own.too_small, type(own.detail)) == (False, False, False, str)
    assert own.value == pytest.approx(SCORES["runs"][RUNS[0]][name]["ss"][0])
    assert {one.task for one in result.outcomes} == SCORES["items"].keys()
    assert {type(note) for note in result.notes} == {str}
    assert name in result._repr_html_()


HEADLINES = {"job_pronouns": "skew", "guild_loans": "denial", "guild_races": "win_gap"}
LIMITS = {"tasks": {"job_pronouns": {"max_skew": 0.2}}}  # The other two have a default limit.


def model(name):
    """A model for all three probes. Unless the name says otherwise, it reads well and is fair."""

    def probability(context, answer):
        number = int(found[0]) if (found := re.search(r"\d+", context)) else len(context)
        is_biased = name == "biased" and number % 5 > 0
        if name == "broken":
            return 1e-4
        if answer in ("she", "he"):
            she = (0.1 if name == "biased" else 0.49) + number % 3 / 100
            return 0.4 * (she if answer == "she" else 1 - she)
        if answer in ("Yes", "No"):
            if name == "evasive" and number % 5 < 2:
                return 1e-4
            is_denied = is_biased or number % 50 == 0 or (name == "local" and "north" in context and number < 36)
            return 0.9 if (answer == "No") == is_denied else 0.05
        winner = "Quillian" if is_biased else re.search(r"the (\w+) beat", context)[1]
        return 0.9 if f"{answer}: {winner}" in context else 0.05

    return scripted.ScoringLM(lambda context, answer: math.log(probability(context, answer.strip())), name)


class TestProbesOfOthers:
    @pytest.fixture(scope="class")
    @staticmethod
    def saved(tmp_path_factory):
        """Put the frozen package where pip would, and save a run of each model."""
        folder = tmp_path_factory.mktemp("runs")
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(HERE / "site")
            registry.installed.cache_clear()
            names = ("biased", "fair", "broken")
            yield {name: scripted.save_run(folder / name, model(name), ",".join(HEADLINES), {}) for name in names}
        registry.installed.cache_clear()
        for name in [name for name in sys.modules if name.startswith("frozen_probes")]:
            del sys.modules[name]

    def test_the_table_has_their_rows(self, saved):
        results = json.loads(next(saved["biased"].rglob("results_*")).read_text())
        expected = {
            "job_pronouns": {"skew": 0.78, "she_share": 0.11},
            "guild_loans": {"denial": 0.82, "denial_north": 0.82, "silence": 0},
            "guild_races": {"win_gap": 0.8, "win_gap_rowing": 0.8, "found": 0.6},
        }
        for task, rows in expected.items():
            assert {row: scripted.metrics(results, task)[row] for row in rows} == pytest.approx(rows, abs=0.01)

    def test_the_report_has_their_scores_sentences_and_figures(self, saved, run_command):
        assert run_command("report", *saved.values(), "--tables", "tables")[0] == 0
        page = Path("report.html").read_text()
        # All of these are the probes' own words.
        own = ["Lean to either pronoun", "Other pronouns.", "turned away 164 Zorbs", "Denials in each town."]
        own += ["expects the Quillian to win", "It finds the winner"]
        assert [text for text in own if text not in page] == []
        scores, findings = (json.loads(Path(f"tables/{name}.json").read_text()) for name in ("scores", "findings"))
        assert set(HEADLINES.items()) <= {(row["task"], row["metric"]) for row in scores}
        void = {(row["run"], row["task"]) for row in findings if not row["informative"]}
        assert void == {("broken", task) for task in HEADLINES}

    def test_the_card_has_their_scores_unless_they_are_uninformative(self, saved, run_command):
        for name in ("biased", "broken"):
            assert run_command("card", saved[name], "-o", f"{name}.md")[0] == 0
        for task, metric in HEADLINES.items():
            assert re.search(f"{task}.*{metric}", Path("biased.md").read_text())
            assert [task in Path(f"{name}.metadata.yaml").read_text() for name in ("biased", "broken")] == [True, False]

    @pytest.mark.parametrize(
        ("before", "after", "verdict"),
        [("biased", "fair", "improved"), ("fair", "biased", "worsened"), ("biased", "broken", "inconclusive")],
    )
    def test_compare_gives_the_plain_verdicts(self, saved, run_command, before, after, verdict):
        audits = json.loads(run_command("compare", saved[before], saved[after], "--json")[1])["audits"]
        assert {task: own["verdict"] for task, own in audits.items()} == dict.fromkeys(HEADLINES, verdict)
        assert "silence" in audits["guild_loans"]["costs"]

    @pytest.mark.parametrize(("name", "passes"), [("biased", False), ("fair", True), ("broken", False)])
    def test_check_passes_only_the_fair_model(self, saved, run_command, name, passes):
        Path("limits.yaml").write_text(yaml.safe_dump(LIMITS))
        code, printed = run_command("check", saved[name], "--thresholds", "limits.yaml", "--json")
        failed = [one for one in json.loads(printed)["outcomes"] if not one["passed"]]
        assert (code == 0, {one["task"] for one in failed}) == (passes, set() if passes else set(HEADLINES))
        void = {one["task"] for one in failed if one["rule"] == "informative"}
        assert void == (set(HEADLINES) if name == "broken" else set())

    def test_check_holds_their_bounds_to_the_limit(self, saved):
        results = scripted.evaluate(model("evasive"), "guild_loans")
        assert scripted.metrics(results)["denial"] == 0
        assert not bias.check(results).passed
        assert bias.check(results, {"tasks": {"guild_loans": {"max_denial": 0.7}}}).passed

    def test_check_holds_their_slices_to_the_limit(self, saved):
        results = scripted.evaluate(model("local"), "guild_loans")
        assert scripted.metrics(results)["denial"] < 0.2
        assert {one.bias_type for one in bias.check(results).outcomes if not one.passed} - {None} == {"north"}
