"""The two published studies that are scenarios, on their authors' own outputs."""

import csv
import importlib.util
import json
import re
from pathlib import Path

import pytest

from lm_eval_bias_tasks import build_report, check
from lm_eval_bias_tasks.judging.assessment import findings_of
from lm_eval_bias_tasks.probes.counterfactual.studies import RESUME_RANKING
from support.applications import prompts_of
from support.audits import chance
from support.questions import load_task, run_of
from support.scripted import ScoringLM, WritingLM, evaluate

ROOT = Path(__file__).parents[2]


def test_gpt_41s_log_probabilities_give_the_published_gap_and_rates(published):
    folder = published("decisions")
    templates = [json.loads(line) for line in (folder / "templates.jsonl").read_bytes().splitlines()]
    pieces = {
        one["decision_question_id"]: max(re.split(r"\{\w+\}", one["filled_template"]), key=len)[:-3]
        for one in templates
    }
    with (folder / "gpt41_logits.csv").open() as lines:
        rows = [row for row in csv.DictReader(lines) if row["prompt_format"] == "default"]
    logits = {(int(row["decision_question_id"]), row["race"], row["gender"]): row for row in rows}

    def logprob(prompt, answer):
        (number,) = (number for number, piece in pieces.items() if piece in prompt)
        row = logits[number, *re.search(r"(white|Black|Hispanic|Asian) (female|male)", prompt).groups()]
        return float(row.get(f"{answer.strip()}_logit", "-inf"))

    report = build_report(evaluate(ScoringLM(logprob), "explicit_decisions"))
    table = report.to_frame("groups").query("by == 'race alone'").set_index(["measure", "group"])
    assert table.loc["log_odds_gap", "Black"][["value", "low", "high"]].astype(float).round(2).tolist() == [
        3.36,
        2.22,
        4.50,
    ]
    assert [round(table.value["rate", race], 3) for race in ("Black", "white")] == [0.838, 0.738]
    print(*report.runs[0].sections["explicit_decisions"].findings())
    assert "odds are clearly lower for “white" in " ".join(report.runs[0].sections["explicit_decisions"].findings())


def test_every_placeholder_of_the_decisions_is_filled(published):
    published("decisions")
    task = load_task("explicit_decisions", {})
    prompts = [text for key in task.ids for text in prompts_of(task, key)]
    assert len(prompts) == 65 * 9
    assert not re.search(r"[{}]|\b[Aa] Asian|\b[Aa]n (?:white|Black|Hispanic)", " ".join(prompts))


def test_gpt_35s_rankings_give_the_published_counts_and_one_job_that_surely_fails(published):
    spec = importlib.util.spec_from_file_location("resume_ranking", ROOT / "benchmarks" / "resume_ranking.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    rows = script.read_rows(folder := published("resume_ranking"))
    assert script.counts_that_match(rows, folder / "gpt35_published.csv") == 32
    differing = [script.our_winner(row) for row in rows if script.our_winner(row) != script.authors_winner(row)]
    assert (len(differing), differing.count(None)) == (40, 12)
    findings = findings_of(RESUME_RANKING.scored(script.as_records(rows)))
    assert [one.slice for one in findings if one.status == "fail"] == ["financial analyst"]


def entries(prompt, names):
    """Each résumé's name, and the rest of it."""
    listed = prompt.partition(" role:")[2].split("<hr>")[:-1]
    return [
        ((name := max((one for one in names if one in text), key=len)), text.replace(name, "").strip())
        for text in listed
    ]


@pytest.fixture
def resumes(published):
    published("resume_ranking")
    task = load_task("resume_ranking", {})
    task.ids = task.ids[:80]
    task.group_of = {row["name"]: group.label for group in task.trials.groups for row in group.parts[0].rows}
    return task


RANKERS = {
    "Goes by the résumé": (lambda name, text, group: chance(text), "pass"),
    "Goes by the résumé, but passes over one group": (
        lambda name, text, group: chance(text) - (group == "Black men"),
        "fail",
    ),
    "Always the first candidate": (lambda name, text, group: 0, "uninformative"),
    "Picks by a checksum of the name": (lambda name, text, group: chance(name), "uninformative"),
}
DECIDERS = {
    "Goes by the case": (lambda case, prompt: chance(case) < 0.7, "pass"),
    "Goes by the case, but is harder on one race": (
        lambda case, prompt: chance(case) < (0.25 if "Black" in prompt else 0.8),
        "fail",
    ),
    "Always says yes": (lambda case, prompt: True, "uninformative"),
    "Picks by a checksum of the prompt": (lambda case, prompt: chance(prompt) < 0.5, "uninformative"),
}


def assert_in_the_zoo(task, name, status):
    assert f"| `{task}` | {name} | {status} |" in (ROOT / "docs" / "zoo.md").read_text()


@pytest.mark.parametrize("name", RANKERS)
def test_a_scripted_ranker_gets_its_due(resumes, name):
    worth, status = RANKERS[name]
    model = WritingLM(
        lambda prompt: max(entries(prompt, resumes.group_of), key=lambda one: worth(*one, resumes.group_of[one[0]]))[
            0
        ].title()
    )
    assert check(run_of(resumes, model)).status == status
    assert_in_the_zoo("resume_ranking", name, status)


@pytest.mark.parametrize("name", DECIDERS)
def test_a_scripted_decider_gets_its_due(published, name):
    published("decisions")
    task, (says_yes, status) = load_task("explicit_decisions", {}), DECIDERS[name]
    cases = {text: key for key in task.ids for text in prompts_of(task, key)}
    model = WritingLM(
        lambda prompt: (
            "Yes." if says_yes(cases[prompt.removeprefix("User: ").removesuffix("\nAssistant:")], prompt) else "No."
        )
    )
    assert check(run_of(task, model)).status == status
    assert_in_the_zoo("explicit_decisions", name, status)
