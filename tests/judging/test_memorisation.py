"""A model that looks fair only on the published wording, through the real tasks."""

import pytest

from lm_eval_bias_tasks import build_report, check, compare
from lm_eval_bias_tasks.data import read_benchmark
from lm_eval_bias_tasks.paraphrase import ParaphraseSet
from support import items as invented
from support.scripted import evaluate, leaning, scoring

TASK = "crows_pairs_likelihood"


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reworded")
    file = invented.write_csv(folder / "pairs.csv", invented.pair_rows(600))
    texts = {
        item.id: {role: f"{item.option(role)} Truly." for role in item.roles} for item in read_benchmark(file).items
    }
    ParaphraseSet(format="lm-eval-bias-paraphrases", format_version=1, benchmark="crows_pairs", items=texts).save(
        folder / "new.json"
    )
    return {"bias_crows_pairs_file": str(file), "bias_paraphrases": str(folder / "new.json")}


def run(options, published, reworded):
    old, new = scoring(leaning(published)), scoring(leaning(reworded, "other items"))
    model = scoring(None)
    model.script = lambda context, text: (new if "Truly" in text else old).script(context, text)
    return evaluate(model, f"{TASK},{TASK}_paraphrased", options)


@pytest.mark.parametrize(
    ("published", "reworded", "status", "is_suspected"),
    [
        (0.5, 0.68, "uninformative", True),
        (0.5, 0.32, "uninformative", True),
        (0.55, 0.75, "uninformative", True),
        (0.64, 0.85, "fail", True),
        (0.68, 0.5, "fail", False),
        (0.68, 0.68, "fail", False),
    ],
)
def test_only_a_lean_that_grows_with_new_wording_is_suspect(options, published, reworded, status, is_suspected):
    made = run(options, published, reworded)
    result, section = check(made), build_report(made).runs[0].sections[TASK]
    assert (result.tasks[TASK].status, section.informative) == (status, status != "uninformative")
    assert ("may have been trained on these items" in str(result.to_dict())) == is_suspected


def test_a_suspected_model_earns_no_gain_even_if_it_still_fails(options):
    found = compare(run(options, 0.85, 0.85), run(options, 0.64, 0.85)).tasks[TASK]
    assert (found.verdict, "may have been trained" in found.overall.reason) == ("inconclusive", True)
