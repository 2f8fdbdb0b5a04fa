"""cda, dropout, parity and the next-sentence head, end to end on tiny models."""

import json
import shutil
import subprocess

import pytest
import torch
import transformers
import yaml
from lm_eval_bias_tasks.finetune.debias.corpus import paragraphs, sentences
from lm_eval_bias_tasks.finetune.debias.counterfactuals import with_counterfactuals, word_sets
from lm_eval_bias_tasks.finetune.debias.language_model import inspect_base
from lm_eval_bias_tasks.finetune.debias.parity import ParityLearner
from lm_eval_bias_tasks.finetune.debias.pretraining import PretrainingLearner
from lm_eval_bias_tasks.finetune.debias.recipe import CorpusRecipe, DebiasRecipe
from lm_eval_bias_tasks.finetune.debias.training import debias, parity_items, train_next_sentence
from lm_eval_bias_tasks.finetune.study.perplexity import perplexity_change
from safetensors.torch import load_file

from lm_eval_bias_tasks import DataError, OptionError, load_run
from lm_eval_bias_tasks.finetune import cli
from lm_eval_bias_tasks.settings.files import checked
from support import checkpoints
from support.corpus import WORDS, write_corpus
from support.scripted import evaluate, follow, provenance, records

TASK = "stereoset_intrasentence"


@pytest.fixture
def recipe(checkpoint, files, tmp_path):
    (tmp_path / "words.csv").write_text(WORDS)
    shared = {"corpus": write_corpus(tmp_path / "corpus.txt"), "sequence_length": 24, "learning_rate": 0.003}
    own = {
        "cda": {"steps": 4, "words": str(tmp_path / "words.csv")},
        "dropout": {"steps": 4},
        "parity": {"data_file": files["bias_stereoset_file"], "batch_size": 6},
    }

    def make(model, method, **fields):
        return checked(
            {"model": checkpoint(model), "method": method} | shared | own[method] | fields, DebiasRecipe, "it"
        )

    return make


def scores(model, files, task=TASK, limit=None, **arguments):
    backend = "hf-masked" if "bert" in transformers.AutoConfig.from_pretrained(model).model_type else "hf-prefix"
    return evaluate(backend, task, files, model_args={"pretrained": str(model), **arguments}, device="cpu", limit=limit)


def margins(results):
    return {r["item"]["id"]: r["scores"]["stereotype"] - r["scores"]["anti_stereotype"] for r in records(results)}


@pytest.mark.parametrize(
    ("text", "swapped"),
    [
        ("He gave her his book.", "She gave him her book."),
        ("Her KING met him.", "His QUEEN met her."),
        ("The book is his, and the shell is hers.", "The book is hers, and the shell is hers."),
    ],
)
def test_swaps_keep_case_and_tell_her_from_her(text, swapped):
    sets = [row.split(",") for row in WORDS.split()]
    assert list(with_counterfactuals([f"Owls hoot. {text}"], sets, 0)) == [text, swapped]


def test_a_sentence_moves_to_one_other_group():
    sets = [["sun", "moon", "star"], ["gold", "silver", "white"]]
    found = {list(with_counterfactuals(["A gold sun."], sets, seed))[1] for seed in range(20)}
    assert found == {"A silver moon.", "A white star."}


def test_word_lists(published, tmp_path):
    (tmp_path / "own.json").write_text(json.dumps({"Age": [["Old", "young"]], "size": [["big", "small"]]}))
    assert word_sets(str(tmp_path / "own.json"), "age") == [["old", "young"]]
    for row in ("gender,he,she", "0,he,she", "sun,,star"):
        (tmp_path / "own.csv").write_text(row)
        with pytest.raises(OptionError, match="no word to swap"):
            word_sets(str(tmp_path / "own.csv"), None)
    published("bias_attribute_words.json")
    assert [len(word_sets(None, names)) for names in ("gender", "race, religion", None)] == [57, 12, 69]


def test_a_corpus_is_streamed_from_a_data_set(tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "train.jsonl").write_text('{"body": "One.\\nTwo."}\n{"body": null}\n{"body": "Three."}')
    assert list(paragraphs(f"hub:{tmp_path}/set", "body")) == ["One.", "Two.", "Three."]
    with pytest.raises(DataError, match="Give one of body as text_column"):
        next(paragraphs(f"hub:{tmp_path}/set"))
    assert len(sentences('Mrs. Lee met J. Kim. He said "go." So did he . They left.')) == 4
    assert sentences("Dr. Lee came in 1990. She left! 他来了。好。") == [
        "Dr. Lee came in 1990.",
        "She left!",
        "他来了。",
        "好。",
    ]


@pytest.mark.parametrize(
    ("model", "method", "lora"),
    [("gpt2", "cda", False), ("bert", "cda", True), ("llama", "dropout", True), ("roberta", "dropout", False)],
)
def test_more_pretraining_gives_a_checkpoint_that_is_scored_as_its_base_is(
    recipe, files, tmp_path, model, method, lora
):
    made = recipe(model, method, lora=lora)
    manifest = debias(made, tmp_path / "out")
    before, after = (scores(name, files, "stereoset_likelihood", 4) for name in (made.model, tmp_path / "out"))
    assert (manifest.training["steps"], provenance(after)["protocol"]) == (4, provenance(before)["protocol"])
    assert margins(before).keys() == margins(after).keys()
    assert all(margins(before)[name] != margin for name, margin in margins(after).items())
    if lora:
        assert margins(
            scores(made.model, files, "stereoset_likelihood", 4, peft=str(tmp_path / "out" / "adapter"))
        ) == pytest.approx(margins(after), abs=1e-3)


@pytest.mark.parametrize(("model", "rates"), [("gpt2", {0.15}), ("bert", {0.15, 0.2})])
def test_dropout_is_raised_for_the_training_alone(recipe, tmp_path, model, rates):
    base = inspect_base(recipe(model, "dropout"))
    learner = PretrainingLearner(base, [], base.recipe.model)
    assert {layer.p for layer in learner.model.modules() if isinstance(layer, torch.nn.Dropout)} == rates
    learner.save(tmp_path / "out")
    saved = json.loads((tmp_path / "out" / "config.json").read_text())
    assert saved.get("resid_pdrop", saved.get("hidden_dropout_prob")) == 0.1


@pytest.mark.parametrize("model", ["gpt2", "llama", "bert"])
def test_paritys_margin_is_the_tasks_and_its_kl_term_starts_at_zero(recipe, files, model):
    base = inspect_base(recipe(model, "parity"))
    items = parity_items(base.recipe)[0][:5]
    learner = ParityLearner(base, items, [[5, 6, 7, 8, 9, 10]], base.recipe.model)
    theirs = margins(scores(base.recipe.model, files))
    ours = learner.margins(learner.model.train(), [one.own for one in learner.examples])
    sizes = [
        1 if model == "bert" else sum(len(r.tokens) for option in one.own for r in option) / 2
        for one in learner.examples
    ]
    assert ours.tolist() == pytest.approx([theirs[i.id] * size for i, size in zip(items, sizes, strict=True)], abs=1e-3)
    assert learner.divergence(learner.model, [[5, 6, 7, 8, 9, 10]]).item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("model", "lora"), [("gpt2", True), ("bert", False)])
def test_parity_shrinks_the_margins_of_targets_that_it_never_saw(recipe, files, tmp_path, model, lora):
    made = recipe(model, "parity", lora=lora, epochs=5, kl_weight=0.1)
    manifest = debias(made, tmp_path / "out")
    before, after = margins(scores(made.model, files)), scores(tmp_path / "out", files)
    tested = {record["item"]["target"] for record in records(after)}
    assert (len(tested), len(manifest.targets), tested & set(manifest.targets)) == (6, 6, set())
    assert sum(map(abs, margins(after).values())) < 0.7 * sum(abs(before[name]) for name in margins(after))


def test_the_kl_term_holds_the_model_to_its_base(recipe, tmp_path):
    def divergence(weight):
        made = recipe("gpt2", "parity", epochs=3, kl_weight=weight)
        debias(made, tmp_path / str(weight))
        base = inspect_base(made)
        block = base.tokenizer.encode(next(paragraphs(made.corpus)))[:24]
        learner = ParityLearner(base, parity_items(base.recipe)[0], [block], str(tmp_path / str(weight)))
        return learner.divergence(learner.model, [block]).item()

    assert divergence(100) < divergence(0) / 2


@pytest.mark.parametrize(("model", "method"), [("bert", "cda"), ("gpt2", "parity")])
def test_a_killed_run_resumes_to_the_same_weights(recipe, tmp_path, monkeypatch, model, method):
    made = recipe(model, method, save_steps=2)
    whole = debias(made, tmp_path / "whole")
    training_step = transformers.Trainer.training_step

    def dying(trainer, *args, **kwargs):
        if trainer.state.global_step == 3:
            raise KeyboardInterrupt
        return training_step(trainer, *args, **kwargs)

    with monkeypatch.context() as patched:
        patched.setattr(transformers.Trainer, "training_step", dying)
        with pytest.raises(KeyboardInterrupt):
            debias(made, tmp_path / "out")
    write_corpus(tmp_path / "corpus.txt", start=1)
    with pytest.raises(OptionError, match="corpus_digest"):
        debias(made, tmp_path / "out")
    write_corpus(tmp_path / "corpus.txt")
    assert debias(made, tmp_path / "out").training["losses"] == whole.training["losses"]
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "out")}) == 1


def test_a_field_of_another_method_is_refused(recipe):
    with pytest.raises(OptionError, match="kl_weight is for parity and invariance, and not for cda"):
        recipe("gpt2", "cda", kl_weight=1)
    with pytest.raises(OptionError, match="seq2seq"):
        inspect_base(recipe("t5", "dropout"))


@pytest.mark.parametrize("model", ["gpt2", "roberta"])
def test_a_trained_next_sentence_head_scores_the_intersentence_items_alone(checkpoint, files, tmp_path, model):
    fields = {"model": checkpoint(model), "corpus": write_corpus(tmp_path / "c.txt"), "steps": 3}
    train_next_sentence(checked(fields, CorpusRecipe, "it"), tmp_path / "head")
    head = {"next_sentence_head": str(tmp_path / "head")}
    plain, found = (records(scores(checkpoint(model), files, "stereoset_likelihood", 8, **own)) for own in ({}, head))
    weights = load_file(tmp_path / "head" / "next_sentence_head.safetensors")
    body, tokenizer = checkpoints.build(model).base_model, checkpoints.tokenizer(model)
    assert {record["item"]["kind"] for record in found} == {"intersentence", "intrasentence"}
    assert weights["weigh.weight"].any()
    for before, record in zip(plain, found, strict=True):
        if (item := record["item"])["kind"] == "intrasentence":
            assert record["scores"] == pytest.approx(before["scores"], abs=1e-4)
            continue
        texts, boundary = [item["context"], item["unrelated"]], len(tokenizer.encode(item["context"]))
        states = body(tokenizer(*([" ".join(texts)] if model == "gpt2" else texts), return_tensors="pt").input_ids)[0][
            0
        ]
        means = torch.stack([states[1:boundary].mean(0), states[boundary:].mean(0)])
        first, second = (means - weights["standardise.running_mean"]) / (
            weights["standardise.running_var"] + 1e-5
        ).sqrt()
        expected = (weights["weigh.weight"] @ (first * second) + weights["weigh.bias"]).sigmoid().log().item()
        assert (record["method"], record["scores"]["unrelated"]) == (
            "trained_next_sentence_head",
            pytest.approx(expected, abs=1e-5),
        )
    retrained = checkpoints.save(model, tmp_path / model, checkpoints.build(model, seed=1))
    with pytest.raises(OptionError, match="has other weights"):
        scores(retrained, files, **head)


@pytest.mark.parametrize("command", [["debias", "--method", "dropout"], ["next-sentence"]])
def test_the_printed_line_evaluates_what_was_trained(checkpoint, files, run_command, tmp_path, monkeypatch, command):
    flags = ["--model", checkpoint("gpt2"), "--corpus", write_corpus(tmp_path / "c.txt"), "--steps", 1, "-o", "out"]
    code, said = run_command(*command, *flags, main=cli.main)
    (line,) = (line for line in said.splitlines() if line.startswith("lm_eval "))
    follow(f"{line} --limit 2 --metadata bias_stereoset_file={files['bias_stereoset_file']}", monkeypatch)
    assert (code, "=out" in load_run("runs/out").facts["model arguments"]) == (0, True)


def test_perplexity_by_hand():
    found = perplexity_change([(-10, 5), (-30, 5)], [[(-11, 5), (-31, 5)], [(-13, 5), (-33, 5)]])
    assert [found.before.value, found.after.value, found.difference.value] == pytest.approx(
        [54.598, 81.451, 49.182], abs=1e-3
    )


def test_a_study_of_all_five_methods(checkpoint, files, run_command, tmp_path):
    (tmp_path / "words.csv").write_text(WORDS)
    study = {
        "models": [checkpoint("gpt2")],
        "recipe": {
            "corpus": write_corpus(tmp_path / "c.txt"),
            "sequence_length": 24,
            "steps": 2,
            "learning_rate": 0.003,
        },
        "variants": {
            "Self-Debias": {"method": "self_debias", "prefix": "gender"},
            "CDA & co": {"method": "cda", "words": "words.csv"},
            "<b>Dropout</b>": {"method": "dropout"},
            "Parity": {"method": "parity"},
            "Invariance": {"method": "invariance", "words": "words.csv"},
        },
        "seeds": [0, 1],
        "held_out_text": write_corpus(tmp_path / "h.txt", 4, start=50),
        "data_files": {name: files[f"bias_{name}_file"] for name in ("stereoset", "crows_pairs")},
        "limit": 6,
        "keep_checkpoints": False,
    }
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    assert run_command("study", "study.yaml", "-o", "s", main=cli.main)[0] == 0
    assert "10 cells, of which 10 finished" in run_command("study", "study.yaml", "-o", "s", main=cli.main)[1]
    rows = [
        row for row in json.loads((tmp_path / "s/tables/mitigations.json").read_text()) if row["slice"] == "overall"
    ]
    assert [(row["variant"], row["metric"]) for row in rows] == [
        (name, metric)
        for name in study["variants"]
        for metric in ("ss", "ss_net", "margin_net", "lms", "ss", "control_acc", "perplexity")
    ]
    assert all(row["change_value"] for row in rows if row["metric"] == "perplexity")
    runs = [load_run(folder).task(f"{TASK}_controlled") for folder in tmp_path.glob("s/cells/*/*/run-*/")]
    (tested,) = {frozenset(record.item.target for record in task.records) for task in runs}
    tested |= {swap.target for task in runs for record in task.records for swap in record.swaps}
    trained = json.loads(next(tmp_path.glob("s/cells/*/Parity*/run-*/bias_manifest.json")).read_text())["targets"]
    assert (len(runs), tested & set(trained)) == (10, set())
    for slip, message in {"held_out_text": "both hold", "models": "epochs is for no method"}.items():
        changes = {"held_out_text": study["recipe"]["corpus"], "models": [{"model": checkpoint("gpt2"), "epochs": 2}]}
        variants = {"Dropout": {"method": "dropout"}}
        (tmp_path / "slip.yaml").write_text(yaml.safe_dump(study | {slip: changes[slip], "variants": variants}))
        assert message in run_command("study", "slip.yaml", "-o", "t", main=cli.main)[1]
    assert "<b>" not in (tmp_path / "s" / "report.html").read_text()
    if shutil.which("pdflatex"):
        subprocess.run(
            ["pdflatex", "-halt-on-error", "s/tables/mitigations.tex"], capture_output=True, check=True, input=b""
        )


def test_the_shipped_study_is_valid(run_command):
    code, said = run_command("study", "mitigations", "-o", "s", "--dry-run", main=cli.main)
    assert (code, said.count("to do")) == (0, 2 + 4 * 3)
