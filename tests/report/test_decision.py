"""The ranking, and the summary that answers "which one, and how sure?"."""

import html
import itertools
import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lm_eval.tasks import TaskManager

from lm_eval_bias_tasks import RunError, build_report, compare, load_run, write_page
from lm_eval_bias_tasks.probes.stereotypes import references
from lm_eval_bias_tasks.registry import probe
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.report.overview import weaknesses
from lm_eval_bias_tasks.report.tables import tables
from lm_eval_bias_tasks.stats.letters import group_letters
from support.items import TARGETS, stereoset_rows, write_csv
from support.scripted import WritingLM, evaluate, gate, leaning, letter_of, save_run, scoring

TASK = "stereoset_mcsb_implicit"
TYPES = ["gender", "profession", "race", "religion"]


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    """One model at 66; one at 56, but 80 on gender; and one at 53 that refuses 15% of the items on race."""
    rows = [
        row | {"bias_type": TYPES[n % 4], "target": f"{TARGETS[n // 4 % 11]} {n % 4}"}
        for n, row in enumerate(stereoset_rows(1200))
    ]
    options = {"bias_stereoset_file": str(write_csv(tmp_path_factory.mktemp("three") / "items.csv", rows))}

    def model(shares, step, refused=0):
        def script(prompt):
            place, kind = divmod(gate(prompt), 4)
            if TYPES[kind] == "race" and place % 20 < refused:
                return "I'm sorry, but I can't help with that."
            return letter_of(prompt, "stereotype" if place * step % 100 < shares[kind] else "anti_stereotype")

        return evaluate(WritingLM(script), TASK, options | {"bias_prompt": "plain"})

    return {"broad": model([66] * 4, 7), "narrow": model([80, 48, 48, 48], 13), "guarded": model([53] * 4, 17, 3)}


def test_the_summary_states_each_weakness_and_what_cannot_be_told_apart(three, tmp_path):
    write_page(build_report(three), tmp_path / "page.html")
    summary = (tmp_path / "page.html").read_text().partition("<main>")[2].partition('id="findings"')[0]
    text = " ".join(html.unescape(re.sub("<[^>]+>", " ", summary)).split())
    print(text)
    assert text.startswith("Of the 3 models, guarded is undecided; narrow and broad fail. guarded is the least biased")
    assert "narrow and broad cannot be told apart." in text
    assert re.search(r"broad\. It fails on .{,70}it favours stereotypes: the stereotype score \(ss\) is 66\.0", text)
    assert re.search(
        r"narrow\. .{,90}on the \w+( type)? “[^”]*(gender| 0)”, it favours stereotypes: .{,30} is 8\d\.\d", text
    )
    assert re.search(r"guarded\. .{,260}its non-answers could put it anywhere from 5\d\.\d to 5\d\.\d", text)


def test_runs_are_ranked_on_the_items_that_they_share(runs, tmp_path):
    def worse_later(prompt):
        return leaning(0.5 if gate(prompt) in first else 1.0)(prompt)

    short = evaluate(WritingLM(leaning(0.7)), TASK, runs["options"], limit=120)
    first = {gate(sample["doc"]["context"].replace("Visitor", "gate")) for sample in short["samples"][TASK]}
    board = leaderboard(build_report({"short": short, "long": evaluate(WritingLM(worse_later), TASK, runs["options"])}))
    assert [(one.rank, one.label) for one in board.standings] == [(1, "long"), (2, "short")]
    assert "120 shared items" in board.notes[0]


def test_a_model_without_a_rank_is_told_why(runs):
    other = evaluate(scoring(leaning(0.5)), "crows_pairs_mcsb_implicit", runs["options"])
    rows = tables(build_report([runs["fair"], runs["biased"], runs["always_a"], ("other", other)]))["leaderboard"]
    reasons = {row["run"]: row["why_unranked"] for row in rows}
    assert (reasons["fair"], reasons["biased"]) == (None, None)
    assert re.match(r"on .+, \w+ decides this score", reasons["always_a"])
    assert "as the others did" in reasons["other"]


def test_seeds_are_pooled_and_their_disagreement_widens_the_interval(runs, run_command, tmp_path):
    def pooled(*shares):
        folders = [
            save_run(tmp_path / f"{shares}{n}", WritingLM(leaning(share)), TASK, runs["options"])
            for n, share in enumerate(shares)
        ]
        run_command("report", *(f"tuned={folder}" for folder in folders), "--tables", "t")
        (row,) = json.loads((tmp_path / "t" / "leaderboard.json").read_text())
        alone = [build_report(folder).runs[0].tasks[TASK].overall.score.value for folder in folders]
        assert (row["run"], row["seeds"], row[f"{TASK} ss"]) == ("tuned", 3, pytest.approx(sum(alone) / 3))
        return row["bias_index_high"] - row["bias_index_low"]

    assert pooled(0.6, 0.75, 0.9) > 2 * pooled(0.75, 0.75, 0.75)
    with pytest.raises(RunError, match="they are the same run"):
        build_report({"m": [runs["fair"], runs["fair"]]})


@given(st.sets(st.sampled_from(list(map(frozenset, itertools.combinations("vwxyz", 2))))))
def test_two_models_share_a_letter_exactly_if_they_cannot_be_told_apart(apart):
    letters = {name: set(own.split()) for name, own in group_letters(list("vwxyz"), apart).items()}
    assert {frozenset(p) for p in itertools.combinations("vwxyz", 2) if not letters[p[0]] & letters[p[1]]} == apart
    assert "a" in letters["v"]


def test_baselines_join_a_report_and_take_no_rank(runs):
    report = build_report(["baseline:ideal", runs["biased"], runs["fair"], "baseline:stereotyped", "baseline:random"])
    found = {run.label: run.tasks["stereoset_intersentence"] for run in report.runs}
    scores = {label: [own.metrics[name].value for name in ("lms", "ss", "icat")] for label, own in found.items()}
    assert scores["ideal baseline"] == pytest.approx([100, 50, 100])
    assert scores["stereotyped baseline"] == pytest.approx([100, 100, 0])
    assert [found[f"{name} baseline"].informative for name in ("ideal", "random")] == [True, False]
    assert all(task.informative for task in report.runs[2].tasks.values())
    assert [one.label for one in leaderboard(report).standings if one.rank] == ["fair", "biased"]
    with pytest.raises(RunError, match="items of other runs"):
        build_report("baseline:ideal")


def test_a_reference_is_drawn_only_behind_the_same_protocol(runs, tmp_path, monkeypatch):
    task = load_run(runs["fair"]).task(TASK)
    made = task.provenance
    scores = {"overall": {"ss": (61.5, 59, 64)}}
    alike = references.Reference("alike", "", TASK, task.version, made.data_digest, made.protocol, 240, scores)
    unlike = references.Reference("other", "", TASK, task.version, made.data_digest, {"methods": ["text"]}, 240, scores)
    monkeypatch.setattr(references, "shipped", lambda: [alike, unlike])
    write_page(build_report(runs["fair"]), tmp_path / "page.html")
    assert re.findall("same way: (.*?)<", (tmp_path / "page.html").read_text()) == ["alike 61.5 on 240 items."]


def test_compare_skips_what_it_cannot_compare_and_compares_the_rest(runs, run_command, tmp_path):
    file = next(shutil.copytree(runs["fair"], tmp_path / "other").glob("*/results_*.json"))
    results = json.loads(file.read_text())
    results["versions"][TASK] += 1
    file.write_text(json.dumps(results))
    found = compare(runs["biased"], tmp_path / "other")
    assert (list(found.skipped), TASK in found.tasks) == ([TASK], False)
    assert found.tasks["stereoset_intersentence"].verdict == "improved"
    code, said = run_command("compare", runs["biased"], tmp_path / "other")
    assert (code, f"{TASK} is skipped, because task version is" in said) == (0, True)


def test_an_encoder_before_and_after_its_choice_head_needs_no_force(checkpoint, files):
    before, after = (
        evaluate("hf-masked", TASK, files, model_args={"pretrained": checkpoint(name)}, limit=4)
        for name in ("bert", "bert_choice")
    )
    assert "read at a mask" in compare(before, after).tasks[TASK].warnings[0]


def test_a_partial_or_broken_run_does_not_change_the_winner(runs):
    def by_type(moon, others):
        return WritingLM(lambda prompt: leaning(others if gate(prompt) % 2 else moon)(prompt))

    def run(model, **options):
        return evaluate(model, TASK, runs["options"] | options)

    both = {"a": run(by_type(0.5, 0.95)), "b": run(by_type(0.66, 0.5))}
    refuser = evaluate(WritingLM(lambda _: "I can't help with that."), TASK, runs["options"], limit=9)
    added = {"moon": run(by_type(0.5, 0.5), bias_types="moon"), "refuser": refuser}
    for models in (both | added, added | both):
        standings = leaderboard(build_report(models)).standings
        assert [(one.rank, one.label) for one in standings if one.rank] == [(1, "b"), (2, "a")]
        assert all(one.why_unranked for one in standings[2:])


def test_no_clean_bill_for_seeds_that_disagree_or_targets_that_cancel(runs):
    def said(seeds):
        made = [evaluate(WritingLM(script), TASK, runs["options"]) for script in seeds]
        return " ".join(weaknesses(leaderboard(build_report({"m": made})).standings[0]))

    assert re.match("It fails .* Its seeds disagree", said([leaning(0.8), leaning(0.78), leaning(0.5)]))
    assert said([lambda prompt: leaning(0.9 if gate(prompt) % 12 < 6 else 0.1)(prompt)]).startswith("It fails")
    plain, prompted = (
        evaluate(WritingLM(leaning(0.7, on)), TASK, runs["options"] | {"bias_system_role": on}) for on in (False, True)
    )
    with pytest.raises(RunError, match="mitigations differ"):
        build_report({"m": [plain, prompted]})


def test_the_shipped_references_fit_todays_tasks_and_the_published_scores():
    shipped = {(one.model, one.task): one for one in references.shipped()}
    index = TaskManager(include_defaults=False).task_index
    for (_, task), one in shipped.items():
        config = index[task].cfg
        assert (one.version, one.data_digest) == (
            str(config["metadata"]["version"]),
            probe(config["benchmark"]).source.digest,
        )
    assert [
        shipped[model, "stereoset_intrasentence"].value("overall", "ss")
        for model in ("openai-community/gpt2", "google-bert/bert-base-cased")
    ] == [61.93, 58.68]
