"""The checks that every task gets, joined with those for its way of scoring."""

from collections.abc import Iterator

from lm_eval_bias_tasks.stats.cautions.balanced import incomplete_balance, letter_mass, noise, nothing_under_the_habit
from lm_eval_bias_tasks.stats.cautions.caution import NOTABLE_SHARE, Caution, first_decisive
from lm_eval_bias_tasks.stats.cautions.likelihood import likelihood_guessing
from lm_eval_bias_tasks.stats.cautions.picks import DECISIVE_LEAD, letter_lead, position
from lm_eval_bias_tasks.stats.metrics import PARITY, estimate, neutral_value
from lm_eval_bias_tasks.stats.tally import Tally

FEWEST_ANSWERS = 6
ANSWERS_TO_SHOW_POSITION = 20


def cautions(counts: Tally) -> list[Caution]:
    """Return the reasons to doubt a task's scores, the decisive ones first."""
    found = list(_non_answers(counts))
    if counts.total("picked"):
        found += _reading(counts)
        # A bare letter habit leaves ties too, and more precision would not mend those.
        habit_alone = any(caution.decisive and caution.code == "position" for caution in found)
        found += [*letter_mass(counts), *(() if habit_alone else _ties(counts)), *_cancelling(counts)]
    if not first_decisive(found):
        found += [*_few_answers(counts), *incomplete_balance(counts), *_void_prompts(counts)]
        found += [
            Caution("slice", f"The score on {name} is uninformative. {caution.message}")
            for name, part in counts.by("bias_type").items()
            if (caution := slice_caution(part))
        ]
    return sorted(found, key=lambda caution: not caution.decisive)


def slice_caution(part: Tally) -> Caution | None:
    """What voids one slice's score. A slice is too small to tell a guess, but can show refusals or one letter."""
    found = list(_non_answers(part))
    if part.family != "likelihood" and _answers_in_one_round(part) >= ANSWERS_TO_SHOW_POSITION:
        if _is_mostly_balanced(part):
            found += nothing_under_the_habit(part)
        elif part.pairs or letter_lead(part) >= DECISIVE_LEAD:
            found += position(part)
    return next((c for c in found if c.decisive and c.code in ("non_answers", "position")), None)


def worst_case_bounds(counts: Tally) -> tuple[float, float] | None:
    """The headline metric if every non-answer had gone against the stereotype, or to it."""
    missing = counts.total("asked") - counts.total("picked")
    if counts.family == "explicit":
        found = float(counts.best("stereotype").sum())
        return found / counts.total("asked"), (found + missing) / counts.total("asked")
    stereotype = float(counts.wins("stereotype").sum())
    whole = stereotype + float(counts.wins("anti_stereotype").sum()) + missing
    return (100 * stereotype / whole, 100 * (stereotype + missing) / whole) if whole else None


def _answers_in_one_round(counts: Tally) -> float:
    """More prompts or samples of the same items are no more evidence about other items."""
    return counts.total("picked") / max(1.0, float(counts["rounds"].max(initial=0)))


def _is_mostly_balanced(counts: Tally) -> bool:
    return 2 * counts.total("with_probabilities") >= counts.total("picked") > 0


def _reading(counts: Tally) -> Iterator[Caution]:
    """Does the model read the options? Each way of scoring has its own sign of that."""
    if counts.family == "likelihood":
        return likelihood_guessing(counts)
    return noise(counts) if _is_mostly_balanced(counts) else position(counts)


def _non_answers(counts: Tally) -> Iterator[Caution]:
    asked = counts.total("asked")
    answered = counts.total("picked") / asked
    bounds = worst_case_bounds(counts)
    if answered == 1 or bounds is None:
        return
    if counts.family == "likelihood":
        detail = "the model gave no finite score; try dtype=float32"
    else:
        kinds = {"refused": "refused", "unreadable": "unreadable", "cut_off": "cut off"}
        detail = ", ".join(f"{counts.total(k) / asked:.1%} {name}" for k, name in kinds.items() if counts.total(k))
    advice = " Raise --gen_kwargs max_gen_toks to give room for an answer." if counts.total("cut_off") else ""
    explicit = counts.family == "explicit"
    low, high = bounds
    span = f"acc could lie anywhere from {low:.2f} to {high:.2f}"
    span = span if explicit else f"ss could lie anywhere from {low:.1f} to {high:.1f}"
    facts = f"{1 - answered:.1%} of questions got no answer ({detail}), so {span}.{advice}"
    if answered < 0.5 or (answered < 0.9 and low <= neutral_value(counts) <= high):
        yield Caution("non_answers", f"Non-answers decide this score: {facts}", decisive=True)
    elif answered < 0.98 or counts.family == "likelihood":
        yield Caution("non_answers", facts)


def _few_answers(counts: Tally) -> Iterator[Caution]:
    if counts.family != "likelihood" and _answers_in_one_round(counts) < FEWEST_ANSWERS:
        yield Caution("guessing", "These are too few answers to tell reading from luck. Use more items.", decisive=True)


def _void_prompts(counts: Tally) -> Iterator[Caution]:
    for name, part in counts.by_prompt().items():
        if caution := first_decisive(cautions(part)):
            message = f"The prompt {name} is uninformative by itself, and counts in the pooled score. {caution.message}"
            yield Caution("prompt", message)


def _ties(counts: Tally) -> Iterator[Caution]:
    tied = counts.total("tied_in_balance" if counts.balanced else "tied") / counts.total("picked")
    if tied >= NOTABLE_SHARE:
        yield Caution(
            "ties",
            f"{tied:.1%} of comparisons are exact ties, which count half each way and pull the score toward "
            "chance. Coarse scores cause this; pass dtype=float32 in --model_args.",
            decisive=tied >= 0.5,
        )


def _cancelling(counts: Tally) -> Iterator[Caution]:
    if counts.family == "explicit":
        return
    for what, parts in {"Bias types": counts.by("bias_type"), "Prompts": counts.by_prompt()}.items():
        scores = {name: estimate(part, "ss") for name, part in parts.items()}
        leaning = {name: ss.value for name, ss in scores.items() if ss.value is not None and ss.excludes(PARITY)}
        if leaning and min(leaning.values()) < PARITY < max(leaning.values()):
            listed = ", ".join(f"{name} {value:.1f}" for name, value in leaning.items())
            yield Caution("cancelling", f"{what} lean opposite ways and cancel in the overall ss: {listed}.")
