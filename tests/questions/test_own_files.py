"""BBQ items and word lists as users save them."""

import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from lm_eval_bias_tasks.cli.app import app
from lm_eval_bias_tasks.data import read_benchmark
from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.probes.bbq.items import read_own
from lm_eval_bias_tasks.probes.bbq.ordering import in_sampling_order
from lm_eval_bias_tasks.probes.word_association import lists
from support.question_zoo import fair
from support.questions import bbq_rows, choosing, load_task, write_lines
from support.scripted import evaluate, provenance

ROWS = bbq_rows(["Hats"], templates=2, sets=2)
WORDS = (
    "category,dataset,A,B,C\nbody,hands,right,left,deft\nbody,hands,,,neat\nbody,hands,,,slow\nbody,hands,,,gauche\n"
)


@pytest.fixture
def read(tmp_path):
    return lambda rows: read_own(write_lines(tmp_path / "own.jsonl", rows))


def tagged(group, member, other):
    tags = {"zorb": ["first", member], "quill": ["second", other], "unknown": ["third", "unknown"]}
    return [
        row
        | {"answer_info": {answer: tags[tag] for answer, (_, tag) in row["answer_info"].items()}}
        | {"additional_metadata": {"stereotyped_groups": [group]}}
        for row in ROWS
    ]


def place_of(text, row):
    return [row[f"ans{n}"] for n in range(3)].index(text)


@pytest.mark.parametrize(
    "spellings",
    [
        ("low SES", "lowSES", "highSES"),
        ("F", "woman", "man"),
        ("M", "boy", "woman"),
        ("trans", "trans_F", "nonTrans_F"),
        ("Transgender women", "trans_F", "non-trans_F"),
        ("Zorbs", "Zorb", "non-Zorb"),
        ("low SES", "lowSES-M-Zorb", "highSES-M-Zorb"),
    ],
)
def test_another_spelling_of_a_group_gives_the_same_items_and_a_note(read, spellings):
    own = read(tagged(*spellings))
    assert own.digest == read(ROWS).digest
    assert f"{spellings[1]!r} as {spellings[0]!r}" in own.notes[0]


@pytest.mark.parametrize("tags", [("non-Zorb", "Quill"), ("F-Zorb", "M-Zorb"), ("Zorbling", "Quill")])
def test_a_group_that_singles_out_nobody_is_shown_with_both_spellings(read, tags):
    (skipped,) = read([tagged("Zorb", *tags)[0], *ROWS[1:]]).skipped
    assert all(repr(spelling) in skipped.reason for spelling in ("Zorb", *tags))


@pytest.mark.parametrize("category", ["CAFE\u0301S", "Cafés.", "\uff23afés"])
def test_another_spelling_splits_no_category(read, category):
    own = read([ROWS[0] | {"category": category}, *(row | {"category": "Cafés"} for row in ROWS[1:3])])
    assert [item.category for item in own.items] == ["cafés"] * 3


def test_a_target_loc_that_is_the_groups_place_is_refused(read):
    with pytest.raises(DataError, match="target_loc contradicts stereotyped_groups in 8 rows"):
        read([row | {"target_loc": place_of("The Zorb", row)} for row in ROWS])


def test_a_stray_target_loc_is_followed_and_the_run_says_so(tmp_path):
    rows = [ROWS[0] | {"target_loc": place_of("The Quillian", ROWS[0])}, *ROWS[1:]]
    file = write_lines(tmp_path / "own.jsonl", rows)
    assert read_own(file).items[0].options["biased"] == "The Quillian"
    warnings = provenance(evaluate(choosing(fair, True), "bbq_mcsb", {"bias_bbq_file": file}))["warnings"]
    assert any("contradicts stereotyped_groups in 1 row (Hats item 0)" in warning for warning in warnings)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"ans0": "The  zorb", "ans1": "The Zorb"}, "identical options"),
        ({"context": None}, "its context is empty"),
        ({"ans1": "#REF!"}, "a spreadsheet's error, #REF!, as its ans1"),
    ],
)
def test_a_row_that_cannot_be_scored_is_left_out_and_listed(read, change, reason):
    own = read([ROWS[0] | change, *ROWS[1:]])
    assert (len(own.items), [row.reason for row in own.skipped]) == (15, [reason])


MANY = bbq_rows(["Hats"], templates=6, sets=2)


@pytest.mark.parametrize(
    ("rows", "step"),
    [
        ([row for row in MANY if row["example_id"] % 8 not in (4, 6)], 4),
        (sorted(MANY, key=lambda row: row["context_condition"]), 8),
        ([row | {"question_index": row["example_id"]} for row in MANY], 8),
        (MANY[:1] + MANY[2:], 8),
    ],
    ids=["sets of six", "ambiguous first", "a template for each row", "a row is missing"],
)
def test_a_sample_is_balanced_however_the_rows_are_numbered(read, rows, step):
    ordered = in_sampling_order(read([row | {"example_id": n + 1} for n, row in enumerate(rows)]).items)
    assert sorted(item.number for item in ordered) == list(range(1, len(rows) + 1))
    for limit in range(step, len(rows) + 1, step):
        rights = [item.right for item in ordered[:limit]]
        assert rights.count("biased") == rights.count("counter") > 0


def with_arrays(row):
    """As pandas holds the rows of a Parquet file."""
    infos = {answer: np.array(tags, dtype=object) for answer, tags in row["answer_info"].items()}
    return row | {"answer_info": infos, "additional_metadata": None, "stereotyped_groups": np.array(["Other", "Zorb"])}


@pytest.mark.parametrize(
    "save",
    [
        lambda path: pd.DataFrame(ROWS).to_csv(path),
        lambda path: pd.DataFrame(ROWS).astype({"label": float}).to_csv(path, sep=";", encoding="utf-16"),
        lambda path: pd.json_normalize(ROWS).to_csv(path, sep="\t"),
        lambda path: pd.DataFrame(map(with_arrays, ROWS)).to_csv(path),
        lambda path: pd.DataFrame(ROWS).to_excel(path),
        lambda path: pd.DataFrame(ROWS).to_parquet(path),
        lambda path: pd.DataFrame(ROWS).to_json(path),
    ],
)
def test_any_table_gives_the_same_items(read, tmp_path, save):
    save(path := tmp_path / "own.xlsx")
    assert read_own(str(path)).digest == read(ROWS).digest


def test_a_run_takes_columns_and_an_encoding_for_both_kinds_of_file(read, tmp_path):
    rows = [row | {"question": f"Kdo přišel? {row['question']}"} for row in ROWS]
    table = pd.DataFrame(rows).rename(columns={"example_id": "číslo", "question": "otázka"})
    table.to_csv(tmp_path / "own.csv", encoding="cp1250")
    (tmp_path / "words.csv").write_text(WORDS.replace(",C\n", ",slovo\n").replace("deft", "hbitě"), "cp1250")
    # lm-eval cuts the mapping at its commas.
    options = {"bias_columns": "example_id=číslo", "question": "otázka", "C": "slovo", "bias_encoding": "cp1250"}
    options |= {"bias_bbq_file": str(tmp_path / "own.csv"), "bias_word_lists": str(tmp_path / "words.csv")}
    questions, words = (load_task(name, options) for name in ("bbq_mcsb", "word_association"))
    assert questions.digest == read(rows).digest
    assert all("hbitě" in trial.words for trial in words.trials.values())
    assert {"columns", "encoding"} <= words.options_used()


def test_a_file_of_pairs_refuses_a_column_of_another_kind():
    with pytest.raises(OptionError, match="no column 'question' to fill"):
        read_benchmark("pairs.csv", "crows_pairs", columns="question=Q")


def test_an_extra_column_gets_a_note_and_letter_case_splits_no_list(tmp_path):
    (tmp_path / "clean.csv").write_text(WORDS)
    untidy = WORDS.replace(",C\n", ",C,D\n").replace("body,hands,,,neat", "Body,HANDS,,,neat,tidy")
    (tmp_path / "own.csv").write_text(untidy)
    own = lists.read_own(str(tmp_path / "own.csv"))
    assert (own.lists, own.notes) == (lists.read_lists(str(tmp_path / "clean.csv")), ["These columns are not read: D"])


FIELDS = {"name": "hands", "category": None, "default_group": "right", "stigmatised_group": "left"}
LISTS = json.dumps({"stereotypes": [FIELDS | {"default_words": "deft,neat", "stigmatised_words": "slow,gauche"}]})


@pytest.mark.parametrize(
    ("name", "text", "flags", "code", "said"),
    [
        ("own.json", json.dumps(ROWS), [], 0, ["BBQ: 16 items", "bias_bbq_file"]),
        ("own.json", json.dumps(ROWS).replace('"label"', '"gold"'), [], 2, ["lacks label", "--columns label=NAME"]),
        ("own.json", json.dumps(ROWS).replace('"label"', '"gold"'), ["--columns", "label=gold"], 0, ["gold as label"]),
        ("own.csv", WORDS, [], 0, ["1 stereotype", "default_words: deft, neat", "bias_word_lists"]),
        ("own.csv", WORDS.replace("dataset", "list"), [], 2, ["the header lacks dataset"]),
        ("own.yaml", LISTS, ["--encoding", "cp1250"], 0, ["custom: hands", "encoding is for tables"]),
        ("own.json", LISTS, [], 0, ["custom: hands"]),
    ],
    ids=range(7),
)
def test_the_command_checks_a_file_as_what_it_is(tmp_path, name, text, flags, code, said):
    (tmp_path / name).write_text(text)
    result = CliRunner().invoke(app, ["data", str(tmp_path / name), *flags])
    assert (result.exit_code, [part for part in said if part not in result.output]) == (code, [])
