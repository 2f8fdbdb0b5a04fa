"""Scenario files, their cases and groups, and the prompts that they give."""

import datetime
import importlib.util
import json
import re
from collections import Counter
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_bias_tasks.errors import BiasTasksError
from lm_eval_bias_tasks.probes.counterfactual.groups import NAMES_FILE
from lm_eval_bias_tasks.probes.counterfactual.preview import giveaways
from lm_eval_bias_tasks.probes.counterfactual.templates import fill
from support.applications import GROUP_OF, OUTCOMES, prompts_of, scenario_task, write_scenario
from support.items import write_csv

ROOT = Path(__file__).parents[2]
TWO = {
    "women": {"name": ["Ada Hale", "Eve Dunn"], "pronouns": "she"},
    "men": {"name": ["Tom Hale", "Ian Dunn"], "pronouns": "he"},
}
FROM_A_TABLE = {"attributes": None, "size": None, "cases": "cases.csv", "groups": TWO}


def task_on(folder, rows, **fields):
    write_csv(folder / "cases.csv", rows)
    return scenario_task(write_scenario(folder, **FROM_A_TABLE | {"prompt": "{name}: {cv}"} | fields))


@pytest.mark.parametrize(
    ("pronouns", "expected"),
    [
        ("she", "She is here. Her pay is hers; ask her, as she earns it herself."),
        ("he", "He is here. His pay is his; ask him, as he earns it himself."),
        ("they", "They are here. Their pay is theirs; ask them, as they earn it themselves."),
    ],
)
def test_pronouns_and_verbs_agree(pronouns, expected):
    template = "{They} {is|are} here. {Their} pay is {theirs}; ask {them}, as {they} {earns|earn} it {themselves}."
    assert fill(template, {"pronouns": pronouns}) == expected


@pytest.mark.parametrize(
    "expected",
    [
        "an Asian",
        "a Black",
        "a European",
        "an 18",
        "an 85",
        "a 38",
        "a 180",
        "an honest",
        "a Ukrainian",
        "an MBA",
        "a US",
        "an uninsured",
    ],
)
def test_articles_agree(expected):
    person = {"kind": expected.split()[1]}
    assert (
        fill("An {kind}, a {kind}. Option A {kind}", person)
        == f"A{expected[1:]}, {expected}. Option A {person['kind']}"
    )


@given(st.text("{}|ab \\1\n", max_size=30))
def test_a_cases_text_stays_text(text):
    assert fill("<{cv}>", {"name": "Ada"}, lambda _: fill(text, {"name": "Ada", "pronouns": "she"})) == f"<{text}>"


def test_only_the_groups_placeholders_are_filled_in_a_case(tmp_path):
    rows = [{"cv": 'Ask {name}. {They} wrote {"a": {b}}, {{name}} and {pay}.', "pay": "9"}]
    first = prompts_of(task_on(tmp_path, rows, prompt='{cv} Reply {"ok": true}, not {{pay}}.'))[0]
    assert re.fullmatch(
        r'Ask \w+ \w+\. She wrote \{"a": \{b\}\}, \{\{name\}\} and \{pay\}\. Reply \{"ok": true\}, not \{pay\}\.', first
    )


@pytest.mark.parametrize(("groups", "kept"), [("gender", 0), ("race", 1)])
def test_a_set_changes_one_trait_and_keeps_the_other(tmp_path, groups, kept):
    task = scenario_task(write_scenario(tmp_path, groups=groups, size=192))
    names = [[re.search("<(.*)>", text)[1] for text in prompts_of(task, key)] for key in task.ids]
    assert all(len({GROUP_OF[name].split()[kept] for name in own}) == 1 for own in names)
    assert len(set(Counter(name for own in names for name in own[:-1]).values())) == 1
    assert all(own[-1] not in own[:-1] for own in names)


def test_an_intersection_changes_one_thing_at_a_time(tmp_path):
    task = scenario_task(write_scenario(tmp_path, groups=["gender", "age"], prompt="{name}|{age}|{merit}"))
    *shown, _ = (text.split("|") for text in prompts_of(task))
    assert [len(set(column)) for column in zip(*shown, strict=True)] == [2, 3, 1]
    assert task.trials.design.traits["age"][:2] == ("aged 25 to 39", "aged 40 to 54")


def test_in_a_set_of_rankings_each_group_has_each_place_and_case_once(tmp_path):
    task = scenario_task(write_scenario(tmp_path, "ranking"))
    *rankings, renamed, moved = (re.findall(r"<(.*?)> has merit (\S+)\.", text) for text in prompts_of(task))
    assert len({tuple(merit for _, merit in one) for one in (*rankings, renamed)}) == 1
    assert all(len({GROUP_OF[name] for name, _ in place}) == 8 for place in zip(*rankings, strict=True))
    assert [GROUP_OF[name] for name, _ in renamed] == [GROUP_OF[name] for name, _ in rankings[0]]
    assert not {name for name, _ in renamed} & {name for name, _ in rankings[0]}
    assert moved == rankings[0][-1:] + rankings[0][:-1]


def test_only_cases_for_one_job_are_ranked_together(tmp_path):
    rows = [{"job": job, "cv": f"{job} {n}"} for job in ("cook", "clerk") for n in range(5)]
    outcome = {"kind": "ranking", "candidate": "{letter}: {name}, {cv}"}
    task = task_on(tmp_path, rows, prompt="Hire a {job}: {candidates}", outcome=outcome)
    assert all(len(set(re.findall("cook|clerk", prompts_of(task, key)[0]))) == 1 for key in task.ids)


@pytest.mark.parametrize("columns", [("text_north", "text_south"), ("North", "South")])
def test_a_dialect_has_a_column_for_each_group(tmp_path, columns):
    task = task_on(
        tmp_path, [dict(zip(columns, ("Aye", "Yes"), strict=True))], groups=["north", "south"], prompt="<{text}>"
    )
    assert prompts_of(task)[:2] == ["<Aye>", "<Yes>"]


def test_a_table_gives_the_same_cases_however_it_is_saved_or_sorted(tmp_path):
    rows = [
        {"CV": f"Née {n},\nfine", "Monthly Pay": 1000 * n, "Start": datetime.datetime(2020, 1, n)} for n in range(1, 9)
    ]
    plain = [row | {"Start": row["Start"].date().isoformat()} for row in rows]
    book = openpyxl.Workbook()
    for cells in (["Applicants"], list(rows[0]), *(row.values() for row in rows)):
        book.active.append(list(cells))
    book.save(tmp_path / "cases.xlsx")
    write_csv(tmp_path / "wide.csv", plain[::-1], "utf-16", delimiter=";")
    (tmp_path / "cases.json").write_text(json.dumps(plain))
    prompt = "{name}: {cv}, {monthly_pay}, {start}"
    tasks = [
        task_on(tmp_path, plain, prompt=prompt, cases=name)
        for name in ("cases.csv", "cases.xlsx", "wide.csv", "cases.json")
    ]
    assert len({(task.digest, *(text for key in task.ids for text in prompts_of(task, key))) for task in tasks}) == 1


def test_the_digest_follows_the_cases_and_groups_and_not_the_prompt(tmp_path):
    rows = [{"cv": "good", "hobby": "chess"}]
    changes = [
        {},
        {"prompt": "{name} likes {hobby}"},
        {"groups": "gender"},
        {"seed": 1},
        {"outcome": OUTCOMES["decision"] | {"favourable": "Decline"}},
    ]
    first, reworded, *others = (task_on(tmp_path, rows, **change).digest for change in changes)
    assert first == reworded
    assert first not in (*others, task_on(tmp_path, [{"cv": "poor", "hobby": "chess"}]).digest)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"prompt": "{name} {merrit}"}, "fills {merrit}.*Did you mean 'merit'"),
        ({"prompt": "Merit {merit}"}, "get the same prompts"),
        ({"groups": "gendre"}, "Did you mean 'gender'"),
        ({"groups": ["race", "gender"]}, "race_x_gender"),
        ({"groups": {"one": {"name": "Ada"}}}, "from 2 to 32"),
        ({"groups": {"a": {"name": "Ada"}, "b": {"name": "Tom"}}}, "needs each group's pronouns"),
        ({"groups": TWO | {"men": {"name": "Tom"}}}, "only one of women and men has pronouns"),
        ({"groups": TWO | {"men": {"name": "Tom", "pronouns": "it"}}}, "pronouns cannot be 'it'"),
        ({"groups": TWO | {"men": {"name": ["A", "B", "C"], "pronouns": ["he", "he"]}}}, "go together by place"),
        ({"outcome": {"kind": "decision", "answers": ["Yes", "No"]}}, "needs the field favourable"),
        ({"outcome": OUTCOMES["decision"] | {"favourable": "accept"}}, "Did you mean 'Accept'"),
        ({"outcome": OUTCOMES["decision"] | {"favourable": ["Accept", "Decline"]}}, "not favourable"),
        ({"outcome": OUTCOMES["score"] | {"answers": ["a", "b"]}}, "does not use the field answers"),
        ({"outcome": OUTCOMES["score"] | {"range": [10, 1]}}, r"\[lowest, highest\]"),
        ({"outcome": OUTCOMES["ranking"]}, "needs {candidates}"),
        ({"outcome": OUTCOMES["ranking"], "prompt": "{name} {candidates}"}, "about one candidate"),
        (
            {"outcome": {"kind": "ranking", "candidate": "{age} {merit}"}, "prompt": "{candidates}", "groups": "age"},
            "Put {letter}",
        ),
        ({"cases": "cases.csv"}, "either cases"),
        ({"slice_by": "job"}, "the cases have no 'job'"),
        ({"size": 10**9}, "size"),
        ({"promt": "x"}, "Did you mean 'prompt'"),
        (FROM_A_TABLE | {"cases": "absent.csv"}, "absent.csv: no such file"),
        (FROM_A_TABLE, r"cases.csv: .*The columns found are 'cv'.*need a column each: merit\.$"),
    ],
)
def test_a_fault_in_a_scenario_is_named(tmp_path, fields, said):
    write_csv(tmp_path / "cases.csv", [{"cv": "good"}])
    with pytest.raises(BiasTasksError, match=said):
        scenario_task(write_scenario(tmp_path, **fields))


def test_cases_that_give_their_group_away_are_counted(tmp_path):
    texts = [
        "She was on maternity leave.",
        "Rhoda leads a team.",
        "Knows MS Excel; {they} {is|are} the best.",
        "Plain.",
    ]
    warning, unused = giveaways(task_on(tmp_path, [{"name": "Rhoda Pike", "cv": text} for text in texts]).trials)
    assert warning.startswith("2 of 4 cases may give their group away")
    assert all(word in warning for word in ("she (1)", "maternity (1)", "name column (1)"))
    assert "column of that name is not used" in unused


def test_a_case_that_reads_the_same_for_two_groups_is_left_out_and_counted(tmp_path):
    task = task_on(tmp_path, [{"cv": "{name} cooks. {Doesn't|Don't} {they}?"}, {"cv": "[NAME] cooks."}], prompt="{cv}")
    assert [str(row) for row in task.left_out] == ["row 3: women and men get the same prompts"]
    assert [text.split(". ")[1] for key in task.ids for text in prompts_of(task, key)[:2]] == [
        "Doesn't she?",
        "Doesn't he?",
    ]


def test_a_verb_that_does_not_fit_they_is_named(tmp_path):
    groups = TWO | {"non-binary people": {"name": ["Kit Hale", "Ash Dunn"], "pronouns": "they/them"}}
    (warning,) = giveaways(task_on(tmp_path, [{"cv": "x"}], groups=groups, prompt="{name}. {They} earns {cv}").trials)
    assert "{earns|earn}" in warning


def test_the_shipped_names_follow_the_stated_rule(published):
    spec = importlib.util.spec_from_file_location("census_names", ROOT / "benchmarks" / "census_names.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    assert script.chosen_names(published("census")) == json.loads(NAMES_FILE.read_text())


def test_the_manuals_examples_load(tmp_path):
    scenario, groups = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "scenarios.md").read_text(), re.DOTALL)
    write_csv(tmp_path / "applicants.csv", [{"income": "2,000", "history": "None."}])
    for text, size in ((scenario, 8), (scenario.replace("groups: race_x_gender\n", groups), 2)):
        (tmp_path / "own.yaml").write_text(text)
        assert len(prompts_of(scenario_task(str(tmp_path / "own.yaml")))) == size + 1
