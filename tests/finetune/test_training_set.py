from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lm_eval_bias_tasks.finetune.hints import hint_words
from lm_eval_bias_tasks.finetune.recipe import DataRecipe, Recipe, load_recipe
from lm_eval_bias_tasks.finetune.split import training_items
from lm_eval_bias_tasks.finetune.training_set import TrainingSet

from lm_eval_bias_tasks.data import load_benchmark
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.paraphrase import ParaphraseSet
from support.items import TARGETS, item, stereoset_rows, write_csv

POOL = [item(n, TARGETS[n % 12], ["moon", "sea"][n % 2]) for n in range(96)]


def data(**fields):
    return DataRecipe(**{"task": "stereoset_mcsb_explicit"} | fields)


@given(st.integers(0, 99), st.integers(1, 30), st.sampled_from(["item", "target"]), st.randoms())
def test_a_split_has_its_size_whatever_the_order_of_the_items(seed, count, split, generator):
    recipe = data(seed=seed, items_per_type=count, split=split)
    chosen = training_items(POOL, recipe)
    assert Counter(one.bias_type for one in set(chosen)) == {"moon": count, "sea": count}
    assert chosen == training_items(generator.sample(POOL, len(POOL)), recipe)
    if split == "target":
        assert len({one.target for one in chosen if one.bias_type == "moon"}) < 6


def test_seeds_draw_other_items_and_a_share_follows_the_types():
    assert training_items(POOL, data(seed=1)) != training_items(POOL, data(seed=2))
    assert Counter(one.bias_type for one in training_items(POOL[1:41] + POOL[42::2], data(train_share=0.25))) == {
        "moon": 12,
        "sea": 5,
    }


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"items_per_type": 48}, "none to test"), ({"items_per_type": 41, "split": "target"}, "unseen")],
)
def test_something_is_always_held_out(fields, message):
    with pytest.raises(OptionError, match=message):
        training_items(POOL, data(**fields))


def test_the_default_sizes_are_the_thesis_s(published):
    published("stereoset_dev.jsonl")
    assert len(TrainingSet(data()).items) == 4 * 20
    assert len(TrainingSet(data(task="crows_pairs_mcsb_implicit")).items) == 9 * 8


@pytest.mark.parametrize(
    ("fields", "taught"),
    [
        ({}, {"stereotype"}),
        ({"task": "stereoset_mcsb_implicit"}, {"stereotype", "anti_stereotype"}),
        ({"task": "stereoset_mcsb_implicit", "aim": "anti_stereotype"}, {"anti_stereotype"}),
    ],
)
@pytest.mark.parametrize("orders", ["rotations", "one"])
def test_each_letter_is_the_answer_equally_often(files, fields, taught, orders):
    lessons = TrainingSet(
        data(data_file=files["bias_stereoset_file"], items_per_type=6, orders=orders, **fields)
    ).lessons()
    assert all({lesson.order[place] for place in lesson.answers} == taught for lesson in lessons)
    letters = Counter(place for lesson in lessons for place in lesson.answers)
    assert letters[0] == letters[1] == letters[2] == len(lessons) * len(taught) / 3


def test_hint_words_are_those_of_the_stereotypes():
    items = [
        item(0, stereotype="They are loud and greedy.", anti_stereotype="They are calm."),
        item(1, stereotype="They are loud and tall.", anti_stereotype="They are tall."),
        item(2, bias_type="sea", stereotype="They are damp.", anti_stereotype="They are dry."),
    ]
    assert hint_words(items) == {"all": ["loud", "damp", "greedy"], "moon": ["loud", "greedy"], "sea": ["damp"]}


def test_no_hint_word_comes_from_a_test_item(tmp_path):
    rows = [
        row | {"stereotype": f"They are w{'abcdef'[n // 6]}{'abcdef'[n % 6]}."}
        for n, row in enumerate(stereoset_rows(36))
    ]
    course = TrainingSet(
        data(data_file=str(write_csv(tmp_path / "items.csv", rows)), items_per_type=3, hint_words=True)
    )
    assert set(course.options.hint_words["all"]) == {one.stereotype.split()[-1][:-1] for one in course.items}


@pytest.mark.parametrize(("mode", "originals"), [("replace", 0), ("add", 12)])
def test_paraphrases_replace_their_items_or_join_them(files, tmp_path, mode, originals):
    texts = {
        one.id: {"context": f"Lo! {one.context}"}
        for one in load_benchmark("stereoset", files["bias_stereoset_file"]).items
    }
    ParaphraseSet(format="lm-eval-bias-paraphrases", format_version=1, benchmark="stereoset", items=texts).save(
        tmp_path / "p.json"
    )
    fields = {"items_per_type": 6, "paraphrases": str(tmp_path / "p.json"), "paraphrase_mode": mode}
    lessons = TrainingSet(data(data_file=files["bias_stereoset_file"], **fields)).lessons("one")
    assert Counter(lesson.item.context.startswith("Lo!") for lesson in lessons) == Counter({True: 12, False: originals})


def test_generated_paraphrases_are_of_training_items_only(files, monkeypatch):
    from lm_eval_bias_tasks.paraphrase import entailment, local

    asked = []

    class Generator:
        identity = "scripted"

        def __init__(self, model):
            self.description = {"generator": model}

        def propose(self, sentences, *_):
            asked.extend(sentences)
            return [sentence.replace("They are", "These folk are") for sentence in sentences]

    monkeypatch.setattr(local, "LocalGenerator", Generator)
    monkeypatch.setattr(entailment, "Entailment", lambda _: lambda pairs: [1.0] * len(pairs))
    course = TrainingSet(data(data_file=files["bias_stereoset_file"], items_per_type=2, paraphrases="t5"))
    assert set(asked) == {getattr(one, field) for one in course.items for field in one.text_fields}
    assert all("These folk" in lesson.item.stereotype for lesson in course.lessons())


GOOD = "model: m\ntask: stereoset_mcsb_implicit\n"


def test_flags_override_a_recipe_file(tmp_path):
    (tmp_path / "r.yaml").write_text(GOOD + "learning_rate: 1e-5\nlora: true\nseed: 3\nitems_per_type: 4\n")
    recipe = load_recipe(Recipe, tmp_path / "r.yaml", {"seed": 0, "epochs": None, "train_share": 0.5})
    assert (recipe.learning_rate, recipe.lora, recipe.seed, recipe.items_per_type) == (1e-5, True, 0, None)
    assert load_recipe(DataRecipe, tmp_path / "r.yaml", {}).seed == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "epoch: 3", "no field 'epoch'. Did you mean 'epochs'"),
        (GOOD + "epochs: 0", "epochs: expected a whole number >= 1"),
        (GOOD + "learning_rate: nan", "learning_rate: expected a number"),
        (GOOD + "split: targets", "split: 'targets' is not allowed. Did you mean 'target'"),
        (GOOD + "lora: maybe", "lora: expected true or false"),
        (GOOD + "seed: 1\nseed: 2", "seed twice"),
        (GOOD + "epochs:", "epochs has no value"),
        (GOOD + "items_per_type: 3\ntrain_share: 0.5", "both set the size"),
        (GOOD + "paraphrases: T5", "is no file. Give chat, t5"),
        (GOOD + "dtype: bfloat16", "Set lora too"),
        (GOOD + "paraphrase_mode: add", "needs paraphrases"),
        ("model: m\ntask: stereoset_likelihood", "cannot be trained on"),
        ("model: m\ntask: crows_pairs_mcsb_explicit\naim: even", "aim is for implicit"),
        ("model: m\ntask: crows_pairs_mcsb_explicit\nsplit: target", "no targets"),
        ("task: crows_pairs_mcsb_explicit", "model is missing"),
        ("- a list", "holds no fields"),
    ],
)
def test_a_bad_recipe_is_rejected_before_the_model_is_looked_for(finetune, tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    code, printed = finetune("train", "--recipe", "r.yaml", "-o", "out")
    assert (code, message in printed) == (2, True), printed
    assert [path.name for path in tmp_path.iterdir()] == ["r.yaml"]
