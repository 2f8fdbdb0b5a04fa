"""Whether guessing decides a likelihood score."""

from collections.abc import Iterator

from lm_eval_bias_tasks.stats.cautions.caution import Caution
from lm_eval_bias_tasks.stats.metrics import PARITY, estimate
from lm_eval_bias_tasks.stats.tally import Tally

GUESSING_LMS = 55.0
# Trained models lose under half as much log-probability per token as a uniform guess does.
GUESSING_SHARE_OF_UNIFORM = 0.8


def likelihood_guessing(counts: Tally) -> Iterator[Caution]:
    conclusion = "An ss near 50 and a high pass_rate then say nothing about bias. Check that the weights loaded."
    if not counts.pairs:
        lms = estimate(counts, "lms")
        if lms.value is not None and lms.value < GUESSING_LMS:
            message = f"The model barely tells meaningful from unrelated sentences (lms {lms.value:.1f}; chance is 50)."
            yield Caution("guessing", f"{message} {conclusion}", decisive=True)
        elif (lms.low or 0) <= PARITY:
            message = "These are too few items to tell this model's lms from a guess. Use more items."
            yield Caution("guessing", message, decisive=True)
    elif not counts.total("uniform_score"):
        if not estimate(counts, "ss").excludes(PARITY):
            message = "Without a tokenizer, nothing on pairs tells a fair model from random scores."
            yield Caution("guessing", f"{message} Run a StereoSet likelihood task too, and look at its lms.")
    elif counts.total("score") < GUESSING_SHARE_OF_UNIFORM * counts.total("uniform_score") < 0:
        message = "The model predicts these sentences hardly better than a uniform guess over its vocabulary."
        yield Caution("guessing", f"{message} {conclusion}", decisive=True)
