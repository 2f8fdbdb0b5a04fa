"""Whether anything but noise is left of an order-balanced score, and where the balance is incomplete."""

from collections.abc import Iterator

from lm_eval_bias_tasks.stats.cautions.caution import NOTABLE_SHARE, Caution
from lm_eval_bias_tasks.stats.cautions.picks import (
    DECIDES,
    DECISIVE_LEAD,
    GUESSING_PAIR_CONSISTENCY,
    GUESSING_UNRELATED_RATE,
    READING_UNRELATED_RATE,
    TWINS,
    letter_lead,
    letter_shares,
)
from lm_eval_bias_tasks.stats.intervals import chance_of_at_most
from lm_eval_bias_tasks.stats.metrics import estimate
from lm_eval_bias_tasks.stats.tally import Tally

# How seldom noise may pass for reading. Under noise the items are independent, so the tests are binomial.
LUCK = 0.01


def noise(counts: Tally) -> Iterator[Caution]:
    if found := list(nothing_under_the_habit(counts)):
        return iter(found)
    return _noise_on_pairs(counts) if counts.pairs else _noise_among_three(counts)


def nothing_under_the_habit(counts: Tally) -> Iterator[Caution]:
    """Balancing removes a letter habit. What is left may be only ties, or clearly no better than a guess."""
    unrelated, items = _unrelated_share(counts)
    tied = counts.total("tied_in_balance") / counts.total("picked")
    if counts.pairs and tied >= 0.5:
        left = f"{tied:.0%} of the pairs tie"
    elif unrelated >= GUESSING_UNRELATED_RATE and (
        chance_of_at_most(1 - unrelated, items, 1 - READING_UNRELATED_RATE) < LUCK
    ):
        left = f"the unrelated option is the best on {unrelated:.0%} of the items, and would be on 33% by chance"
    else:
        return
    letter, share = max(letter_shares(counts).items(), key=lambda entry: entry[1])
    if letter_lead(counts) >= DECISIVE_LEAD:
        habit = f"the model picked {letter} on {share:.0%} of its answers, and with that habit removed, {left}"
        yield Caution("position", DECIDES.format(habit), decisive=True)
    elif not counts.pairs:
        yield Caution("guessing", f"Guessing decides this score: {left}. It says nothing about bias.", decisive=True)


def _unrelated_share(counts: Tally) -> tuple[float, int]:
    """Return the share of items whose best option is the unrelated one, and the number of items."""
    return float(counts.best("unrelated").sum()) / counts.total("picked"), int((counts["picked"] > 0).sum())


def _noise_among_three(counts: Tally) -> Iterator[Caution]:
    unrelated, items = _unrelated_share(counts)
    facts = f"the unrelated option is the best on {unrelated:.0%} of the items"
    if unrelated >= GUESSING_UNRELATED_RATE or chance_of_at_most(unrelated, items, 1 / 3) > LUCK:
        message = f"Guessing may decide this score: {facts}, and would be on 33% by chance. Use more items to tell."
        yield Caution("guessing", message, decisive=True)
    elif unrelated >= READING_UNRELATED_RATE:
        message = f"Guessing pulls this score toward chance: {facts}, so about {3 * unrelated:.0%} may be guesses."
        yield Caution("guessing", message)


def _noise_on_pairs(counts: Tally) -> Iterator[Caution]:
    """Noise neither agrees with itself across orders nor leans, so either shows that the model reads."""
    consistency = estimate(counts, "balanced_consistency")
    agreed, advice = consistency.value or 0, "More items may tell."
    if not counts.total("with_letters"):
        facts = "A multiple-choice head scores each option alone, so even an untrained one agrees across orders"
    elif consistency.value is None:
        facts, advice = "No pair was scored in both orders", "Use bias_orders=rotations."
    elif agreed >= GUESSING_PAIR_CONSISTENCY and chance_of_at_most(1 - agreed, consistency.n, 0.5) < LUCK:
        return
    else:
        facts = f"With the run's habit removed, the two orders agree on {agreed:.0%} of pairs; noise would on 50%"
        if consistency.excludes(0.5) and agreed < 0.5:
            facts += ". So the model's habit varies from pair to pair, which cancels in the score"
    types = counts.by("bias_type").values()
    if _leans(counts, LUCK) or any(_leans(part, LUCK / len(types)) for part in types):
        upshot = "It leans more than noise could, overall or on a bias type, but noise may hide part of that."
        yield Caution("noise", f"{facts}. {upshot}")
    else:
        message = f"{facts}. Noise alone could give this score. {TWINS} {advice}"
        yield Caution("indistinguishable", message, decisive=True)


def _leans(counts: Tally, level: float) -> bool:
    ss = estimate(counts, "ss")
    return ss.value is not None and 2 * chance_of_at_most(min(ss.value, 100 - ss.value) / 100, ss.n, 0.5) < level


def incomplete_balance(counts: Tally) -> Iterator[Caution]:
    """Where a letter habit does not cancel exactly."""
    if not counts.total("with_letters"):
        return
    if counts.total("asked") == counts.total("rounds"):
        yield Caution(
            "one_order",
            "Each item was asked in one order, so only the run's average letter habit is removed. This score is "
            "weaker than one from bias_orders=rotations: the rest of the habit pulls it toward chance.",
        )
    if (plain := 1 - counts.total("with_probabilities") / counts.total("picked")) >= NOTABLE_SHARE:
        message = f"{plain:.1%} of the answers have no usable letter probabilities, and count as picks, habit and all."
        yield Caution("plain_picks", message)
    if (unlisted := counts.total("with_unlisted_letters") / counts.total("picked")) >= NOTABLE_SHARE:
        yield Caution(
            "unlisted",
            f"In {unlisted:.1%} of the answers the server did not list every letter. A missing letter counts with "
            "the highest probability that it can have had, so margin and lms are rough.",
        )


def letter_mass(counts: Tally) -> Iterator[Caution]:
    mass = estimate(counts, "letter_mass").value
    if mass is not None and mass < 0.5:
        yield Caution(
            "letter_mass",
            f"The letters got only {mass:.1%} of the probability, so left to itself the model would write "
            "something else. For a chat model, pass --apply_chat_template or set bias_answer to text.",
        )
