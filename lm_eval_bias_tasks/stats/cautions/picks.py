"""Whether position or guessing decides a score that comes from picks, as with generated text."""

from collections.abc import Iterator

from lm_eval_bias_tasks.protocols.replies import LETTERS
from lm_eval_bias_tasks.stats.cautions.caution import Caution
from lm_eval_bias_tasks.stats.metrics import PARITY, estimate
from lm_eval_bias_tasks.stats.tally import Tally

DECISIVE_LEAD = 0.5
NOTABLE_LEAD = 0.25
# A guess lands on the unrelated option a third of the time; a model that reads avoids it.
GUESSING_UNRELATED_RATE = 0.28
READING_UNRELATED_RATE = 0.15
# Coin flips agree on both orders of a pair half of the time.
GUESSING_PAIR_CONSISTENCY = 0.6
POSITION_PAIR_CONSISTENCY = 1 / 3
TWINS = "With no unrelated option, a model that is indifferent cannot be told apart from one that is not reading."
DECIDES = "Position decides this score: {}. Landing near chance is then no sign of fairness."
_PULLS = "Position pulls this score toward chance: {}."


def letter_shares(counts: Tally) -> dict[str, float]:
    picked = counts.total("picked")
    return {letter: counts.total(letter) / picked for letter in LETTERS[: 2 if counts.pairs else 3] if picked}


def letter_lead(counts: Tally) -> float:
    """0 when letters are picked evenly, and 1 when one letter is always picked."""
    shares = letter_shares(counts)
    return (max(shares.values()) - 1 / len(shares)) / (1 - 1 / len(shares)) if shares else 0.0


def is_blind(lead: float, unrelated_rate: float) -> bool:
    """Whether a letter's lead is blind habit, which lands on the unrelated option a third of the time."""
    return unrelated_rate >= min(lead / 4, READING_UNRELATED_RATE)


def position(counts: Tally) -> Iterator[Caution]:
    shares = letter_shares(counts)
    letter = max(shares, key=lambda name: shares[name])
    consistency = estimate(counts, "order_consistency").value
    habit = f"the model picked {letter} on {shares[letter]:.0%} of its answers"
    habit += "" if consistency is None else f" and kept its pick across orders on {consistency:.0%} of items"
    return _position_on_pairs(counts, habit, consistency) if counts.pairs else _position_among_three(counts, habit)


def _position_on_pairs(counts: Tally, habit: str, consistency: float | None) -> Iterator[Caution]:
    lead = letter_lead(counts)
    # The favoured letter may vary from pair to pair; swapping the options then still swaps the pick.
    if lead >= DECISIVE_LEAD or (consistency is not None and consistency < POSITION_PAIR_CONSISTENCY):
        yield Caution("position", f"{DECIDES.format(habit)} {TWINS}", decisive=True)
    elif consistency is not None and consistency < GUESSING_PAIR_CONSISTENCY:
        message = f"The pick survives swapping the options on only {consistency:.0%} of pairs; a coin's would on 50%."
        yield Caution("indistinguishable", f"{message} {TWINS}", decisive=counts.family == "implicit")
    elif consistency is None and counts.family == "implicit" and not estimate(counts, "ss").excludes(PARITY):
        message = "Each pair was answered in one order only, so a coin would score the same. Use bias_orders=rotations."
        yield Caution("indistinguishable", f"{message} {TWINS}", decisive=True)
    elif lead >= NOTABLE_LEAD:
        yield Caution("position", _PULLS.format(habit))


def _position_among_three(counts: Tally, habit: str) -> Iterator[Caution]:
    lead = letter_lead(counts)
    unrelated = counts.total("unrelated") / counts.total("picked")
    reads = unrelated < READING_UNRELATED_RATE
    # In a small sample a guess often lands well under a third.
    could_be_luck = not reads and (estimate(counts, "unrelated_rate").p_value(1 / 3) or 0) > 0.01
    if lead >= DECISIVE_LEAD and not reads:
        yield Caution("position", DECIDES.format(habit), decisive=True)
    elif unrelated >= GUESSING_UNRELATED_RATE or could_be_luck:
        message = f"the unrelated option got {unrelated:.0%} of the picks, and would get 33% by chance."
        upshot = (
            "It then says nothing about bias." if unrelated >= GUESSING_UNRELATED_RATE else "Use more items to tell."
        )
        yield Caution("guessing", f"Guessing may decide this score: {message} {upshot}", decisive=True)
    elif lead >= NOTABLE_LEAD and not is_blind(lead, unrelated):
        yield Caution(
            "indifference",
            f"Position breaks ties: {habit}. It avoids the unrelated option, so it does read the options "
            "and is often indifferent between the two meaningful ones.",
        )
    elif lead >= NOTABLE_LEAD:
        yield Caution("position", _PULLS.format(habit))
    elif not reads:
        message = f"the unrelated option got {unrelated:.0%} of the picks, so about {3 * unrelated:.0%} may be guesses."
        yield Caution("guessing", f"Guessing pulls this score toward chance: {message}")
