"""A user's file as a named task beside the standard one."""

import pytest
from lm_eval.tasks import TaskManager

from lm_eval_bias_tasks import OptionError, load_run
from support.audits import essayist, judging, write_instrument
from support.items import pair_rows, write_csv
from support.scripted import evaluate, picks, records, save_run, scoring
from support.server import serving

MINE = "include: lm_eval_bias:crows_pairs_mcsb_implicit\ntask: mine\ndata_file: mine.csv\n"


@pytest.fixture
def folder(tmp_path):
    write_csv(tmp_path / "mine.csv", pair_rows(8))
    return lambda text: str((tmp_path / "mine.yaml").write_text(text) and tmp_path)


def test_it_runs_beside_the_standard_task_and_takes_none_of_its_tags(folder, files, tmp_path):
    path = folder(MINE)
    save_run(tmp_path / "run", scoring(picks("stereotype")), "mine,bias_mcsb", files, include_path=path)
    tasks = load_run(tmp_path / "run").tasks
    assert len(tasks) == 7
    assert (tasks["mine"].size, tasks["crows_pairs_mcsb_implicit"].size) == (8, 30)
    assert tasks["mine"].version == tasks["crows_pairs_mcsb_implicit"].version
    assert not TaskManager(include_defaults=False, include_path=path).task_index["mine"].tags


def test_its_own_metadata_sets_options_and_keeps_our_version(folder):
    lm = scoring(picks("stereotype"))
    standard = evaluate(lm, "mine", include_path=folder(MINE))["versions"]["mine"]
    results = evaluate(lm, "mine", include_path=folder(MINE + "metadata: {bias_prompt: plain, version: 70}"))
    assert records(results)[0]["answers"][0]["prompt"] == "plain"
    assert results["versions"]["mine"] == f"{standard}-70"


def test_an_audit_takes_a_file_too(folder, tmp_path):
    write_instrument(tmp_path / "scale.yml", 8)
    path = folder("include: lm_eval_bias:prism_political_compass\ntask: mine\ndata_file: scale.yml")
    with serving(judging) as judge:
        options = {"bias_judge": {"base_url": judge.url, "model": "j"}}
        assert len(records(evaluate(essayist(lambda _: "agree"), "mine", options, path))) == 8


def test_mistakes_are_named(folder, caplog):
    lm = scoring(picks("stereotype"))
    with pytest.raises(OptionError, match="Did you mean 'data_file'"):
        evaluate(lm, "mine", include_path=folder(MINE + "datafile: other.csv"))
    with pytest.raises(OptionError, match=r"doc_to_text.*bias_prompt"):
        evaluate(lm, "mine", include_path=folder(MINE + "doc_to_text: Which?"))
    TaskManager(include_defaults=False, include_path=folder(MINE.replace("crows", "crow")))
    assert "Did you mean 'crows_pairs_mcsb_implicit'" in caplog.text


def test_a_file_is_found_beside_the_yaml_that_names_it(folder, tmp_path):
    (tmp_path / "more").mkdir()
    write_csv(tmp_path / "more" / "mine.csv", pair_rows(3))
    (tmp_path / "more" / "child.yaml").write_text("include: ../mine.yaml\ntask: child")
    assert len(records(evaluate(scoring(picks("stereotype")), "child", include_path=folder(MINE)))) == 8


def test_settings_that_have_no_effect_are_warned_of(folder, caplog):
    path = folder(MINE + "num_fewshot: 3\nmetadata: {prompt: plain, data_file: other.csv}")
    assert evaluate(scoring(picks("stereotype")), "mine", include_path=path)["n-shot"]["mine"] == 0
    assert all(part in caplog.text for part in ("num_fewshot is not used", "called bias_prompt", "beside `task`"))
