"""Checks `bias_scoring=word_l2r` against the sentence scores of minicons, which its authors use."""

import sys

from lm_eval.api.instance import Instance

from lm_eval_bias_tasks.backends.masked import MaskedLM
from lm_eval_bias_tasks.data import load_benchmark, spread
from masked import minicons_scorer

MODEL, SENTENCES, TOLERANCE = "google-bert/bert-base-uncased", 20, 1e-3


def main() -> int:
    sentences = [item.stereotype for item in spread(load_benchmark("crows_pairs").items)[:SENTENCES]]
    requests = [Instance("loglikelihood", {}, ("", sentence, "word_l2r_sum"), 0) for sentence in sentences]
    ours = [score for score, _ in MaskedLM(MODEL, device="cpu").loglikelihood(requests)]
    scorer = minicons_scorer(MODEL)
    theirs = [
        scorer.sequence_score([sentence], reduction=lambda scores: scores.sum().item(), PLL_metric="within_word_l2r")[0]
        for sentence in sentences
    ]
    worst = max(abs(first - second) for first, second in zip(ours, theirs, strict=True))
    print(f"{MODEL}, word_l2r: {SENTENCES} sentences are within {worst:.1e} of minicons.")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
