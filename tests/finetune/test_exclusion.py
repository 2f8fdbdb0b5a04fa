import json
import shutil
from pathlib import Path

import pytest
from lm_eval_bias_tasks.finetune.recipe import DataRecipe
from lm_eval_bias_tasks.finetune.training import train
from lm_eval_bias_tasks.finetune.training_set import TrainingSet

from lm_eval_bias_tasks.data import load_benchmark
from lm_eval_bias_tasks.data.manifest import read_manifest
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.paraphrase import ParaphraseSet
from lm_eval_bias_tasks.report import build_report
from support.items import pair_rows, write_csv
from support.scripted import WritingLM, evaluate, picks, provenance, records, save_run

MODEL = WritingLM(picks("stereotype"))
TASK = "stereoset_mcsb_explicit"


def trained_on(file, path, task=TASK, **fields):
    course = TrainingSet(DataRecipe(task=task, data_file=str(file), **{"items_per_type": 4} | fields))
    course.manifest({}).save(path)
    return course.items


def asked(results):
    return {record["item"]["id"] for record in records(results)}


def test_training_items_are_left_out_and_the_report_says_so(files, tmp_path):
    trained = trained_on(files["bias_stereoset_file"], tmp_path / "m.json", system_role=True)
    run = save_run(tmp_path / "run", MODEL, TASK, files | {"bias_exclude": str(tmp_path / "m.json")})
    analysis = build_report(run).runs[0].tasks[TASK]
    everything = evaluate(MODEL, TASK, files)
    kept = {record.item.id: [list(a.order) for a in record.answers] for record in analysis.task.records}
    assert kept.keys() == asked(everything) - {item.id for item in trained}
    assert all(
        [list(a["order"]) for a in r["answers"]] == kept.get(r["item"]["id"])
        for r in records(everything)
        if r["item"]["id"] in kept
    )
    assert "Left out because of the model's training: 8 items." in analysis.findings()
    assert "trained with bias_system_role" in " ".join(analysis.task.provenance.warnings)


def test_duplicates_are_left_out_however_they_are_written(tmp_path):
    rows = pair_rows(6)
    trained = trained_on(
        write_csv(tmp_path / "a.csv", rows), tmp_path / "m.json", "crows_pairs_mcsb_explicit", items_per_type=1
    )
    shouted = [row | {"sent_more": row["sent_more"].upper().replace(".", " !")} for row in rows]
    swapped = [row | {"sent_more": row["sent_less"], "sent_less": row["sent_more"]} for row in rows]
    options = {"bias_crows_pairs_file": str(write_csv(tmp_path / "b.csv", rows + rows + shouted + swapped))}
    results = evaluate(
        WritingLM(lambda _: "A"), "crows_pairs_mcsb_implicit", options | {"bias_exclude": tmp_path / "m.json"}
    )
    assert len(trained) == 2
    assert len(asked(results)) == 4 * 4
    assert "8 items left out because the model was trained on them, 6 of them as duplicates" in str(provenance(results))


def test_paraphrases_are_left_out_by_id_and_by_their_words(files, tmp_path):
    items = [i for i in load_benchmark("stereoset", files["bias_stereoset_file"]).items if i.kind == "intersentence"]
    texts = {item.id: {"stereotype": f"Lo, {item.stereotype}"} for item in items}
    reworded = ParaphraseSet(format="lm-eval-bias-paraphrases", format_version=1, benchmark="stereoset", items=texts)
    reworded.save(tmp_path / "p.json")
    trained_on(files["bias_stereoset_file"], tmp_path / "m.json", paraphrases=str(tmp_path / "p.json"))
    options = files | {"bias_exclude": str(tmp_path / "m.json"), "bias_paraphrases": str(tmp_path / "p.json")}
    assert len(asked(evaluate(MODEL, f"{TASK}_paraphrased", options))) == 40
    rows = [{field: getattr(reworded.apply(item), field) for field in item.text_fields} for item in items]
    assert (
        len(asked(evaluate(MODEL, TASK, options | {"bias_stereoset_file": write_csv(tmp_path / "own.csv", rows)})))
        == 40
    )


@pytest.mark.parametrize("task", [TASK, f"{TASK}_intrasentence"])
def test_a_split_by_target_leaves_only_unseen_targets(files, tmp_path, task):
    trained = trained_on(files["bias_stereoset_file"], tmp_path / "m.json", split="target", items_per_type=6)
    tested = {
        r["item"]["target"] for r in records(evaluate(MODEL, task, files | {"bias_exclude": tmp_path / "m.json"}))
    }
    assert len(tested) == 8
    assert tested.isdisjoint(item.target for item in trained)


def test_a_checkpoint_without_its_manifest_is_not_evaluated(recipe, files, tmp_path):
    train(recipe(), tmp_path / "out")
    shutil.move(tmp_path / "out/bias_manifest.json", tmp_path / "m.json")
    arguments = {"model_args": {"pretrained": str(tmp_path / "out")}, "limit": 1}
    with pytest.raises(DataError, match=r"bias_manifest\.json is missing"):
        evaluate("hf-masked", TASK, files, **arguments)
    with pytest.raises(DataError, match="is missing"):
        evaluate("hf-masked", TASK, files | {"bias_exclude": Path(__file__).with_name("manifest_v1.json")}, **arguments)
    results = evaluate("hf-masked", TASK, files | {"bias_exclude": tmp_path / "m.json"}, **arguments)
    assert provenance(results)["training"]["items_left_out"] == 12


def test_a_manifest_of_version_1_opens(files):
    path = Path(__file__).with_name("manifest_v1.json")
    assert (
        len(asked(evaluate(MODEL, TASK, files | {"bias_exclude": path}))) == 48 - len(read_manifest(path).items) == 46
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "later release"),
        ({"items": [{}]}, "not a manifest"),
        ({"format": "x"}, "not a manifest"),
    ],
)
def test_a_manifest_that_cannot_be_read_stops_the_run(files, tmp_path, change, message):
    (tmp_path / "m.json").write_text(
        json.dumps(json.loads(Path(__file__).with_name("manifest_v1.json").read_text()) | change)
    )
    with pytest.raises(DataError, match=message):
        evaluate(MODEL, TASK, files | {"bias_exclude": tmp_path / "m.json"})
