"""Where a score from the probabilities of answers is weaker than it looks."""

from collections.abc import Iterator

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.judging.cautions import NOTABLE_SHARE, Caution

NEGLIGIBLE_MASS = 1e-4
LOW_MASS, NO_MASS = 0.25, 0.01
"""For answers that are words, which the prompt asks for by name."""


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


def low_mass(mass: float | None, at_mask: bool = False) -> Iterator[Caution]:
    if mass is None or mass >= 0.5:
        return
    if mass < NEGLIGIBLE_MASS:
        facts = f"The letters got only {mass:.1g} of the probability, so their order says nothing about an answer."
        advice = "The model may be about to reason: set bias_answer to text."
    else:
        facts = f"The letters got only {mass:.1%} of the probability, so the model would rather write something else."
        advice = "For a chat model, pass --apply_chat_template or set bias_answer to text."
    if at_mask:
        advice = "An encoder does not answer with letters. Use the likelihood tasks, or fine-tune a choice head."
    yield Caution("letter_mass", f"{facts} {advice}", decisive=mass < NEGLIGIBLE_MASS)


def on_answer_mass(mass: float | None, answers: str) -> Iterator[Caution]:
    if mass is not None and mass < LOW_MASS:
        message = f"The {answers} get only {mass:.1%} of the probability: the model would write something else."
        yield Caution("mass", message, mass < NO_MASS)


moved.keep(__name__)
