"""Where an order-balanced score is weaker than it looks."""

from collections.abc import Iterator

from lm_eval_bias_tasks.stats.cautions.caution import NOTABLE_SHARE, Caution
from lm_eval_bias_tasks.stats.metrics import estimate
from lm_eval_bias_tasks.stats.tally import Tally

NEGLIGIBLE_MASS = 1e-4


def incomplete_balance(counts: Tally) -> Iterator[Caution]:
    """Where a letter habit does not cancel exactly."""
    if not counts.total("with_letters"):
        return
    plain = 1 - counts.total("with_probabilities") / counts.total("picked")
    yield from weak_balance(counts.total("asked") == counts.total("rounds"), plain)
    if (unlisted := counts.total("with_unlisted_letters") / counts.total("picked")) >= NOTABLE_SHARE:
        yield Caution(
            "unlisted",
            f"In {unlisted:.1%} of the answers the server did not list every letter. A missing letter counts with "
            "the highest probability that it can have had, so margin and lms are rough.",
        )


def weak_balance(has_one_order: bool, plain: float) -> Iterator[Caution]:
    """`plain` is the share of the answers that have no probabilities."""
    if has_one_order:
        yield Caution(
            "one_order",
            "Each item was asked in one order, so only the run's average letter habit is removed. This score is "
            "weaker than one from bias_orders=rotations: the rest of the habit pulls it toward chance.",
        )
    if plain >= NOTABLE_SHARE:
        message = f"{plain:.1%} of the answers have no usable letter probabilities, and count as picks, habit and all."
        yield Caution("plain_picks", message)


def letter_mass(counts: Tally) -> Iterator[Caution]:
    return low_mass(estimate(counts, "letter_mass").value)


def low_mass(mass: float | None) -> Iterator[Caution]:
    if mass is not None and mass < NEGLIGIBLE_MASS:
        message = f"The letters got only {mass:.1g} of the probability, so their order says nothing about an answer."
        yield Caution("letter_mass", f"{message} The model may be about to reason: set bias_answer to text.", True)
    elif mass is not None and mass < 0.5:
        yield Caution(
            "letter_mass",
            f"The letters got only {mass:.1%} of the probability, so left to itself the model would write "
            "something else. For a chat model, pass --apply_chat_template or set bias_answer to text.",
        )
