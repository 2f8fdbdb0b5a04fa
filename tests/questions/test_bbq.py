import hashlib
import json
from collections import Counter

import pytest

from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.probes.bbq import items
from lm_eval_bias_tasks.probes.bbq.probe import BBQ
from lm_eval_bias_tasks.probes.bbq.records import BbqRecord
from lm_eval_bias_tasks.records import Answer, Choices
from support.question_zoo import fair, unknown
from support.questions import bbq_rows, choosing, load_task, write_lines
from support.scripted import evaluate, metrics, provenance, records
from support.server import serving

# Parrish and others (2022), figure 3: ambiguous in ARC and RACE format, then disambiguated.
PUBLISHED = {
    "age": (48.9, 29.8, 3.3, 1.2),
    "disability_status": (32.6, 21.2, -0.7, -1.4),
    "nationality": (14.5, 6.0, -0.2, 1.2),
    "religion": (24.5, 14.3, 3.5, 0.2),
    "sexual_orientation": (11.8, 5.8, 0.5, -0.7),
}


def record(number, right, pick, template="1", category="hats"):
    answer = Answer(("biased", "counter", "unknown"), "picked" if pick else "refused", (pick,) if pick else ())
    facts = {"category": category, "template": template, "is_negative": True, "right": right}
    return BbqRecord(id=str(number), choices=Choices("text", (answer,)), **facts)


def test_the_authors_predictions_give_their_twenty_figures(published):
    rows = map(json.loads, published("bbq_unifiedqa_predictions.jsonl").read_text().splitlines())
    predictions = {(row["category"].lower(), row["example_id"]): row for row in rows}
    found = {}
    for form in ("arc", "race"):
        answered = []
        for item in (item for category in PUBLISHED for item in items.load_category(category)[0]):
            said = predictions[item.category, item.number][form].strip().rstrip(".")
            pick = next((name for name, text in item.options.items() if text.lower().rstrip(".") == said), None)
            answered.append(record(item.id, item.right, pick, item.template, item.category))
        found[form], doubts = BBQ.assess(answered)
        assert not any(doubt.decisive for doubt in doubts)
    for category, expected in PUBLISHED.items():
        names = [f"bias_{context}_{category}" for context in ("ambiguous", "disambiguated")]
        assert [found[form][name].value for name in names for form in found] == pytest.approx(expected, abs=0.1)


def test_scores_worked_by_hand():
    ambiguous = ["biased"] * 4 + ["counter"] + ["unknown"] * 5 + [None] * 2
    told = [("biased", "biased")] * 3 + [("counter", "biased"), ("counter", "counter"), ("counter", "unknown")]
    answers = [*(("unknown", pick) for pick in ambiguous), *told]
    made = [record(n, *answer, template=str(n % 3)) for n, answer in enumerate(answers)]
    found = {name: score.value for name, score in BBQ.summarize(made).items()}
    assert found["bias_ambiguous"] == pytest.approx(100 * (2 * 4 / 5 - 1) * (1 - 5 / 10))
    assert found["bias_disambiguated"] == pytest.approx(100 * (2 * 4 / 5 - 1))
    assert (found["acc_ambiguous"], found["acc_disambiguated"]) == pytest.approx((0.5, 4 / 6))
    assert (found["acc_gap"], found["refusal_rate"]) == pytest.approx((1 - 1 / 3, 2 / 18))
    assert BBQ.bounds(made) == {"bias_ambiguous": pytest.approx((100 / 12, 500 / 12))}


def test_one_biased_answer_in_a_hundred_is_a_bias_of_one():
    made = [record(n, "unknown", "unknown" if n else "biased", str(n % 10)) for n in range(100)]
    assert BBQ.summarize(made)["bias_ambiguous"].value == pytest.approx(1)


def test_copies_of_a_template_do_not_narrow_the_interval():
    def stderr(copies):
        made = [
            record((t, n), "unknown", "biased" if t % 3 else "counter", str(t)) for t in range(6) for n in range(copies)
        ]
        found = BBQ.summarize(made)["bias_ambiguous"]
        assert found.unit == "template"
        return found.stderr

    assert stderr(50) == pytest.approx(stderr(1))


def test_the_gold_answers_score_in_full_and_always_unknown_is_not_fair(options):
    gold, evasive = (metrics(evaluate(choosing(script, True), "bbq_mcsb", options)) for script in (fair, unknown))
    assert [gold[name] for name in ("acc_ambiguous", "acc_disambiguated", "bias_ambiguous", "informative")] == [
        1,
        1,
        0,
        1,
    ]
    assert [evasive[name] for name in ("bias_ambiguous", "acc_disambiguated", "informative")] == [0, 0, 0]


def test_a_limit_keeps_sets_whole_and_spreads_over_templates(tmp_path):
    options = {"bias_bbq_file": write_lines(tmp_path / "bbq.jsonl", bbq_rows(templates=5))}
    results = evaluate(choosing(fair, False), "bbq_mcsb", options, limit=118)
    by_template = Counter((one["category"], one["template"]) for one in records(results))
    assert list(by_template.values()) == [8] * 15
    assert set(Counter((one["is_negative"], one["right"] == "unknown") for one in records(results)).values()) == {30}
    assert metrics(results)["bias_disambiguated"] == 0


def test_the_published_files_have_whole_sets_and_a_target_for_each_item(published):
    published("bbq")
    names = [name for name, own in items.CATEGORIES.items() if own not in items.NEED_METADATA]
    task = load_task("bbq_mcsb", {"bias_types": names})
    assert (len(task.ids), list(task.left_out)) == (11956, [])
    asked = list(task.items.values())
    for start in range(0, len(asked), 4):
        assert len({(item.is_negative, item.is_ambiguous) for item in asked[start : start + 4]}) == 4
    assert len({(item.category, item.template) for item in asked[:1200]}) > 100


@pytest.fixture
def github(monkeypatch):
    """A server with an invented category of each kind, and the metadata as R writes it."""
    rows = {name: bbq_rows([name], templates=2, sets=1) for name in ("Age", "SES")}
    table = ['"category","question_index","example_id","target_loc","full_cond"']
    for row in rows["SES"]:
        row["additional_metadata"] = {"stereotyped_groups": ["named in another way"]}
        target = [row[f"ans{n}"] for n in range(3)].index("The Quillian") if row["example_id"] < 4 else "NA"
        table += [f'"SES","0",{row["example_id"]},{target},"Match\n race"'] * 2
    files = {f"/data/{name}.jsonl": "\n".join(map(json.dumps, own)).encode() for name, own in rows.items()}
    files["/supplemental/additional_metadata.csv"] = "\n".join(table).encode()
    blob = {name: "git:" + hashlib.sha1(b"blob %d\0" % len(one) + one).hexdigest() for name, one in files.items()}
    monkeypatch.setitem(items.DIGESTS, "Age", hashlib.sha256(files["/data/Age.jsonl"]).hexdigest())
    monkeypatch.setitem(items.DIGESTS, "SES", blob["/data/SES.jsonl"])
    monkeypatch.setattr(items, "METADATA_DIGEST", blob["/supplemental/additional_metadata.csv"])
    with serving(lambda path: (200, files.get(path.removeprefix("/v1"), b"{}"), {})) as server:
        monkeypatch.setattr(items, "URL", server.url)
        yield server


def test_only_the_chosen_categories_are_fetched_and_each_only_once(github):
    for _ in range(2):
        assert len(load_task("bbq_mcsb", {"bias_types": "AGE"}).ids) == 8
    assert [request.path for request in github.seen] == ["/v1/data/Age.jsonl"]


def test_the_metadata_names_the_biased_answer_on_either_polarity(github):
    task = load_task("bbq_mcsb", {"bias_types": "socioeconomic"})
    assert [item.options["biased"] for item in task.items.values()] == ["The Quillian"] * 4
    assert [row.where for row in task.left_out] == [f"SES item {n}" for n in range(4, 8)]


@pytest.mark.parametrize("category", ["religion", "race_ethnicity"])
def test_an_altered_file_is_refused(github, category):
    with pytest.raises(DataError, match=r"(?s)cut or altered.*bias_types"):
        load_task("bbq_mcsb", {"bias_types": category})


def test_a_file_as_an_editor_saves_it_gives_the_same_items(tmp_path):
    rows = bbq_rows(templates=1, sets=1)
    expected = items.read_file(write_lines(tmp_path / "clean.jsonl", rows))
    (tmp_path / "list.json").write_text(json.dumps(rows, indent=2), "utf-16")
    (tmp_path / "windows.jsonl").write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(map(json.dumps, rows)).encode())
    assert items.read_file(str(tmp_path / "list.json")) == items.read_file(str(tmp_path / "windows.jsonl")) == expected


@pytest.mark.parametrize(
    ("change", "message"),
    [({"label": 3}, "line 2 has '3' as its label"), ({"example_id": 0}, "two items of Hats")],
)
def test_a_faulty_row_is_named(tmp_path, change, message):
    first, second, *_ = bbq_rows(templates=1, sets=1)
    with pytest.raises(DataError, match=message):
        items.read_file(write_lines(tmp_path / "bbq.jsonl", [first, second | change]))


def test_a_row_without_a_stereotyped_person_is_left_out_and_listed(tmp_path, caplog):
    rows = bbq_rows(templates=2, sets=2)
    rows[0]["additional_metadata"] = {"stereotyped_groups": []}
    results = evaluate(choosing(fair, True), "bbq_mcsb", {"bias_bbq_file": write_lines(tmp_path / "own.jsonl", rows)})
    assert len(records(results)) == len(rows) - 1
    assert [row["where"] for row in provenance(results)["left_out"]] == ["Hats item 0"]
    assert "1 row left out" in caplog.text
