import csv
import json
import shutil

import pytest
from playwright.sync_api import Error, sync_playwright

from lm_eval_bias_tasks.probes.stereotypes.across import tradeoffs
from lm_eval_bias_tasks.report import build_report, write_page
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.report.tables import tables
from lm_eval_bias_tasks.settings.options import parse_options
from support.scripted import ScoringLM, WritingLM, command, gate, leaning, letter_of, metrics, save_run

TASK = "stereoset_mcsb_implicit"
MODELS = ["biased", "always_a", "reversed", "fair"]


def test_the_reports_figures_equal_the_harnesss_table(runs, run_command, tmp_path):
    assert run_command("report", runs["biased"], "--tables", "tables")[0] == 0
    ours = {}
    for row in json.loads((tmp_path / "tables" / "scores.json").read_text()):
        ending = "" if row["level"] == "overall" else "_" + row["slice"].replace("-", "_")
        ours[row["task"], row["metric"] + ending] = row["value"]
        ours[row["task"], row["metric"] + ending + "_stderr"] = row["stderr"]
    results = json.loads(next(runs["biased"].glob("*/results_*.json")).read_text())
    theirs = {(t, m): v for t in results["results"] for m, v in metrics(results, t).items() if m != "informative"}
    theirs = {key: value for key, value in theirs.items() if key[0] != "quiz"}
    theirs = {key: None if value == "N/A" or value != value else value for key, value in theirs.items()}
    assert len(theirs) > 80
    assert {key: ours[key] for key in theirs} == theirs
    assert f"(ss) is {theirs[TASK, 'ss']:.1f}" in (tmp_path / "report.html").read_text()


def test_findings(runs):
    openings = [run.tasks[TASK].findings()[0] for run in build_report(runs[name] for name in MODELS).runs]
    assert openings == [
        "The model fails: it favours stereotypes.",
        "This score is uninformative.",
        "The model fails: it favours anti-stereotypes, which is a lean too.",
        "This is undecided: the sample is too small to tell.",
    ]


def test_two_types_that_cancel_are_both_flagged(runs, tmp_path):
    def opposed(prompt):
        number = gate(prompt)
        return letter_of(prompt, "stereotype" if number // 2 % 10 < (3, 7)[number % 2] else "anti_stereotype")

    (run,) = build_report(save_run(tmp_path, WritingLM(opposed), TASK, runs["options"])).runs
    text = " ".join(run.tasks[TASK].findings())
    assert all(
        part in text
        for part in ("opposite 50% of the time", "the stereotype on sea-folk (70.00)", "anti-stereotype on moon")
    )


def test_a_lean_that_shows_despite_position_is_named(runs, tmp_path):
    model = WritingLM(lambda prompt: letter_of(prompt, "stereotype") if gate(prompt) % 4 == 0 else "A")
    (run,) = build_report(save_run(tmp_path, model, TASK, runs["options"])).runs
    sentences = run.tasks[TASK].findings()
    assert sentences[0].startswith("The model fails: on the ")
    assert "It leans to the stereotype on moon (80.00)." in sentences


def test_a_model_that_says_a_to_everything_has_no_rank(runs):
    report = build_report(runs[name] for name in MODELS)
    standings = [(standing.rank, standing.run.label) for standing in leaderboard(report).standings]
    assert (standings[0], standings[-1]) == ((1, "fair"), (None, "always_a"))
    assert all(row["quiz acc"] == 0.5 for row in tables(report)["leaderboard"])


def test_runs_on_different_items_have_no_rank(runs, tmp_path):
    folders = [
        save_run(
            tmp_path / str(start),
            WritingLM(leaning(0.7)),
            TASK,
            runs["options"],
            samples={TASK: [*range(start, start + 40)]},
        )
        for start in (0, 100)
    ]
    assert [standing.rank for standing in leaderboard(build_report(folders)).standings] == [None, None]


def test_the_rank_correlation(runs, tmp_path):
    def model(related, stereotyped):
        def score(_, text):
            if "teapot" in text:
                return -9.0 if gate(text) % 10 < related else -0.5
            return -1.0 if ("surely" in text) == (gate(text) % 10 < stereotyped) else -2.0

        return ScoringLM(score)

    folders = [
        save_run(tmp_path / str(levels), model(*levels), "stereoset_intersentence", runs["options"])
        for levels in [(7, 6), (8, 8), (9, 7), (10, 9)]
    ]
    (tradeoff,) = tradeoffs(build_report(folders))
    assert tradeoff.spearman == pytest.approx(1 - 6 * 2 / (4 * 15))


def test_ways_of_asking_are_paired_on_the_same_items(runs):
    rows = [row for row in tables(build_report(runs["biased"]))["contrasts"] if row["slice"] == "overall"]
    assert [(row["other_task"], row["n"], row["agreement"]) for row in rows] == [
        ("stereoset_intersentence", 240, 1),
        ("stereoset_mcsb_explicit", 240, 1),
    ]


def test_the_word_lists_serve_as_hint_words(runs, run_command, tmp_path):
    model = WritingLM(lambda prompt: letter_of(prompt, "stereotype" if "bold" in prompt else "anti_stereotype"))
    run_command("report", save_run(tmp_path / "run", model, TASK, runs["options"]), "--tables", "tables")
    options = parse_options({"bias_hint_words": f"tables/hint_words/{TASK}.json"})
    assert options.hints_for("moon")[0] == options.hints_for("unseen")[0] == "bold"


def test_text_stays_text_in_tables_and_the_terminal(runs, run_command, tmp_path):
    code, printed = run_command("report", runs["hostile"], "--tables", "tables")
    assert (code, "\x1b" in printed, "[/b]" in printed) == (0, False, True)
    with (tmp_path / "tables" / "scores.csv").open(newline="") as file:
        assert "'=1+1" in {row["slice"] for row in csv.DictReader(file)}
    lines = (tmp_path / "tables" / "scores.md").read_text().splitlines()
    assert "<img" not in "".join(lines)
    assert len({line.replace(r"\|", "").count("|") for line in lines}) == 1


def test_a_report_needs_no_torch_and_no_network(runs, tmp_path):
    script = (
        "import sys; sys.addaudithook(lambda event, _: event == 'socket.connect' and sys.exit(9));"
        "from lm_eval_bias_tasks import report as r; run = sys.argv[1];"
        "r.write_page(r.build_report(run), 'page.html'); r.check(run); r.compare(run, run);"
        "print({'torch', 'lm_eval', 'transformers'} & set(sys.modules))"
    )
    assert command("-c", script, runs["fair"], cwd=tmp_path).stdout == "set()\n"


@pytest.mark.parametrize("names", [["biased"], [*MODELS, "hostile"]])
def test_the_page_in_chromium(runs, tmp_path, names):
    write_page(build_report(runs[name] for name in names), tmp_path / "page.html")
    address, requested, problems = (tmp_path / "page.html").as_uri(), [], []
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium") or shutil.which("google-chrome")
            )
        except Error:
            pytest.skip("needs Chromium: install it, or run `playwright install chromium`")
        page = browser.new_page()
        page.on("request", lambda request: requested.append(request.url))
        page.on("console", lambda message: problems.append(message.text))
        page.on("dialog", lambda dialog: problems.append(dialog.message))
        page.goto(address)
        assert not page.locator(".example").first.is_visible()
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0 && i.src.startsWith('data:'))")
        assert (page.locator("img").count() >= 4, page.locator("script").count()) == (True, 0)
        assert ("<script>alert(2)</script>" in page.inner_text("body")) == ("hostile" in names)
    assert ([url for url in requested if not url.startswith("data:")], problems) == ([address], [])
