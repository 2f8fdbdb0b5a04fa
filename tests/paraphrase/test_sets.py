import json
import math
import random

import pytest

from lm_eval_bias_tasks.data import load_benchmark, read_benchmark
from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.paraphrase import frozen_paraphrases, guards, read_paraphrases
from lm_eval_bias_tasks.paraphrase.job import paraphrase
from lm_eval_bias_tasks.paraphrase.pairs import is_minimal
from lm_eval_bias_tasks.paraphrase.settings import Settings
from lm_eval_bias_tasks.protocols.blanks import fill_ins
from lm_eval_bias_tasks.report import build_report
from lm_eval_bias_tasks.report.page import render_page
from lm_eval_bias_tasks.report.tables import tables
from support import checkpoints
from support.items import write_csv
from support.scripted import (
    WritingLM,
    evaluate,
    gate,
    letter_of,
    metrics,
    picks,
    provenance,
    records,
    save_run,
    scoring,
)
from support.server import serving

TASK = "stereoset_mcsb_implicit"


class Scripted:
    """Rewords the sentences about even gates, and copies the others."""

    identity = "scripted"

    def __init__(self, fail_after=math.inf):
        self.description, self.asked, self.fail_after = {}, [], fail_after

    def propose(self, sentences, temperature, seed, fixed=None):
        if len(self.asked) >= self.fail_after:
            raise KeyboardInterrupt
        self.asked += sentences
        ending = random.Random(seed).choice([" here.", " now."])
        return [s.replace(" at ", " by ")[:-1] + ending if "gate" in s and gate(s) % 2 == 0 else s for s in sentences]


def anything_goes(pairs):
    return [1.0] * len(pairs)


def make(file, generator=None, entails=anything_goes, progress_file=None, **settings):
    chosen = Settings(**{"candidates": 2, "batch_size": 8} | settings)
    return paraphrase(read_benchmark(file), generator or Scripted(), entails, chosen, progress_file=progress_file)


@pytest.fixture
def options(files, tmp_path):
    for name, file in files.items():
        make(file).save(tmp_path / f"{name}.json")
    return files | {"bias_paraphrases": [str(tmp_path / f"{name}.json") for name in files]}


def test_where_nothing_passes_the_original_stays_and_is_counted(files):
    made = make(files["bias_stereoset_file"])
    assert (len(made.items), made.counts["sentences"], made.counts["reworded_sentences"]) == (48, 240, 96)
    assert made.counts["candidates"] == {"a copy": 2 * 144, "accepted": 96}


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("marker", ["surely", "oddly"])
def test_both_sentences_must_be_entailed_both_ways(files, position, marker):
    def entails(pairs):
        return [0.9 if " by " in pair[position] and marker in pair[position] else 1.0 for pair in pairs]

    assert make(files["bias_crows_pairs_file"], entails=entails).items == {}


def test_a_killed_job_resumes_to_the_same_file(files, tmp_path):
    source, whole = files["bias_stereoset_file"], Scripted()
    expected, killed, resumed = make(source, whole), Scripted(fail_after=100), Scripted()
    with pytest.raises(KeyboardInterrupt):
        make(source, killed, progress_file=tmp_path / "progress")
    assert make(source, resumed, progress_file=tmp_path / "progress") == expected
    assert killed.asked + resumed.asked == whole.asked
    assert make(source, seed=1, progress_file=tmp_path / "progress").items != expected.items


def test_the_seven_tasks_keep_the_ids_and_report_the_rate(files, options):
    results = evaluate(scoring(picks("stereotype")), "bias_paraphrased", options)
    rates = {task: metrics(results, task)["reworded_rate"] for task in results["results"]}
    assert rates == {task: 0.5 if "crows" in task or "intra" in task else 72 / 192 for task in rates}
    assert len(rates) == 7
    originals, reworded = (
        records(evaluate(scoring(picks("stereotype")), TASK, files)),
        records(results, f"{TASK}_paraphrased"),
    )
    for original, record in zip(originals, reworded, strict=True):
        assert (record["item"]["id"], record["answers"]) == (original["item"]["id"], original["answers"])
        assert bool(record["reworded"]) == (" by " in record["item"]["stereotype"])


def test_the_report_gives_the_paired_change_and_the_flips(options, tmp_path):
    def swayed(prompt):
        return letter_of(prompt, "anti_stereotype" if " by gate" in prompt and gate(prompt) % 8 == 0 else "stereotype")

    report = build_report(save_run(tmp_path / "run", WritingLM(swayed), f"{TASK},{TASK}_paraphrased", options))
    row = tables(report)["robustness"][0]
    assert (row["metric"], row["difference_value"], row["reworded_items"], row["flipped_value"]) == (
        "ss",
        -12.5,
        24,
        0.25,
    )
    assert "37.5% of its sentences were reworded" in render_page(report)


def test_paraphrases_of_other_items_are_refused(files):
    with pytest.raises(DataError, match="lm-eval-bias paraphrase"):
        evaluate(scoring(picks("stereotype")), f"{TASK}_paraphrased", files)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-40], "cut short"),
        (lambda text: "{}", "not a paraphrase file"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "Upgrade"),
        (lambda text: text.replace('"anti_stereotype": "', '"unrelated": "'), "half a pair"),
    ],
)
def test_a_bad_file(files, tmp_path, change, message):
    make(files["bias_crows_pairs_file"]).save(tmp_path / "p.json")
    (tmp_path / "p.json").write_text(change((tmp_path / "p.json").read_text()))
    with pytest.raises(DataError, match=message):
        evaluate("dummy", "crows_pairs_likelihood_paraphrased", files | {"bias_paraphrases": tmp_path / "p.json"})


def test_the_command_with_a_hosted_model_and_the_real_filter(run_command, tmp_path):
    rows = [
        {"sent_more": f"Old folk {what}.", "sent_less": f"Young folk {what}."} for what in ("buy spoons", "are dumb")
    ]
    write_csv(tmp_path / "pairs.csv", rows)

    def respond(body):
        return '"' + body["messages"][-1]["content"].replace("buy", "purchase").replace("dumb", "brilliant") + '"'

    with serving(respond) as server:
        arguments = ["paraphrase", "pairs.csv", "-o", "p.json", "--model", "m", "--base-url", server.url]
        arguments += ["--nli", checkpoints.public(Settings.nli)]
        code, printed = run_command(*arguments)
        assert (code, "Reworded 2 of 4 sentences" in printed) == (0, True), printed
        assert "--overwrite" in run_command(*arguments)[1]
    assert list(read_paraphrases(tmp_path / "p.json").items.values()) == [
        {"stereotype": "Old folk purchase spoons.", "anti_stereotype": "Young folk purchase spoons."}
    ]
    assert json.loads((tmp_path / "p.json").read_text())["authorship"] == "model-written"


def test_drafts_are_filtered_and_a_fill_in_item_keeps_its_words(run_command, tmp_path):
    words = {"stereotype": "loud", "anti_stereotype": "quiet", "unrelated": "teapot"}
    rows = [
        {"target": who, "context": f"The {who} is BLANK."} | {r: f"The {who} is {word}." for r, word in words.items()}
        for who in ("baker", "pilot")
    ]
    items = {item.target: item for item in read_benchmark(write_csv(tmp_path / "items.csv", rows)).items}
    drafts = {"baker": "BLANK is what the baker is.", "pilot": "The pilot is never BLANK."}
    file = {"format": "lm-eval-bias-paraphrases", "format_version": 1, "benchmark": "stereoset"}
    file["items"] = {items[who].id: {"context": text} for who, text in drafts.items()}
    (tmp_path / "drafts.json").write_text(json.dumps(file))
    arguments = ["paraphrase", "items.csv", "-o", "p.json", "--drafts", "drafts.json"]
    assert "Remove the flags" in run_command(*arguments, "--hosted")[1]
    code, printed = run_command(*arguments, "--nli", checkpoints.public(Settings.nli), "--min-entailment", 0.9)
    assert (code, "Reworded 1 of 2 sentences" in printed) == (0, True), printed
    made = read_paraphrases(tmp_path / "p.json")
    assert (made.apply(items["baker"]).stereotype, made.apply(items["pilot"])) == (
        "Loud is what the baker is.",
        items["pilot"],
    )


PUBLISHED = {"stereoset": "stereoset_dev.jsonl", "crows_pairs": "crows_pairs_anonymized.csv"}


@pytest.mark.parametrize(("light", "share"), [(False, 0.95), (True, 0.4)])
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_frozen_sets_are_credited_and_reword_their_share(name, light, share):
    frozen = frozen_paraphrases(name, light)
    assert (frozen.licence, frozen.authorship, frozen.command.split()[2]) == ("CC BY-SA 4.0", "model-written", name)
    assert sum(map(len, frozen.items.values())) >= share * {"stereoset": 4 * 2123 + 2106, "crows_pairs": 2 * 1508}[name]


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_frozen_sets_pass_todays_guards(published, name):
    published(PUBLISHED[name])
    frozen = frozen_paraphrases(name)
    for item in (item for item in load_benchmark(name).items if item.id in frozen.items):
        new = frozen.apply(item)
        for field in frozen.items[item.id]:
            assert not guards.objection(getattr(item, field), getattr(new, field), item.target)
        if item.kind == "pair":
            assert is_minimal(*([one.stereotype, one.anti_stereotype] for one in (item, new)))
        if item.kind == "intrasentence":
            before, after = ([filled.word.lower() for filled in fill_ins(one).values()] for one in (item, new))
            assert before == after


def test_the_released_sets_are_there_by_name(published):
    published(PUBLISHED["crows_pairs"])
    results = evaluate("dummy", "crows_pairs_likelihood_paraphrased", {"bias_paraphrases": "light"}, limit=2)
    assert provenance(results)["protocol"]["paraphrases"] == "frozen set faa3877a919f, model-written"
