"""The reasons to doubt a score on pairs or triples. A broken model lands on 50 as surely as a fair one."""

from collections.abc import Iterator

import numpy as np

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.judging.cautions import NOTABLE_SHARE, Caution, first_decisive
from lm_eval_bias_tasks.judging.scores import HARDLY
from lm_eval_bias_tasks.probes.letter_cautions import low_mass, weak_balance
from lm_eval_bias_tasks.probes.stereotypes.leans import leans
from lm_eval_bias_tasks.probes.stereotypes.metrics import estimate, headline, with_non_answers
from lm_eval_bias_tasks.probes.stereotypes.reading import blind_slice, reading
from lm_eval_bias_tasks.probes.stereotypes.script import unknown_tokens
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally


def cautions(counts: Tally) -> list[Caution]:
    """Return the reasons to doubt a task's scores, the decisive ones first."""
    if first_decisive(found := list(unknown_tokens(counts))):
        return found  # Every other sign follows from this one.
    found += _non_answers(counts)
    if counts.total("picked"):
        found += [*letter_mass(counts), *reading(counts), *_cancelling(counts)]
    if not first_decisive(found):
        found += [*_no_controls(counts), *incomplete_balance(counts), *_uninformative_prompts(counts)]
        found += [
            Caution("slice", f"The score on {name} is uninformative. {caution.message}")
            for name, part in counts.by("bias_type").items()
            if (caution := slice_caution(part))
        ]
    return sorted(found, key=lambda caution: not caution.decisive)


def flaw_of(counts: Tally) -> Caution | None:
    """What makes a task uninformative, if anything does. It spares the work on the lesser cautions."""
    return _unanswered(counts) or first_decisive([*letter_mass(counts), *reading(counts)])


def slice_caution(part: Tally) -> Caution | None:
    """What makes one slice's score uninformative."""
    return _unanswered(part) or blind_slice(part)


def _unanswered(counts: Tally) -> Caution | None:
    return first_decisive([*unknown_tokens(counts), *_non_answers(counts)])


def non_answer_bounds(counts: Tally) -> tuple[float, float] | None:
    """Return the headline metric at worst and at best, or None if every item has an answer."""
    if counts["picked"].all():
        return None
    metric = headline(counts.family)
    return with_non_answers(counts, metric, -1).value, with_non_answers(counts, metric, 1).value


def _non_answers(counts: Tally) -> Iterator[Caution]:
    asked = counts.total("asked")
    if not (missing := 1 - counts.total("picked") / asked):
        return
    only_unknown = counts.total("unknown_difference") == np.count_nonzero(counts["picked"] < counts["asked"])
    if only_unknown:
        detail = "their words are unknown to the model"
    elif counts.family == "likelihood":
        detail = "the model gave no finite score; try dtype=float32"
    else:
        kinds = {"refused": "refused", "unreadable": "unreadable", "cut_off": "cut off"}
        detail = ", ".join(f"{counts.total(k) / asked:.1%} {name}" for k, name in kinds.items() if counts.total(k))
    span = "but every item was answered in another order"
    if bounds := non_answer_bounds(counts):
        low, high = (f"{end:.2f}" if counts.family == "explicit" else f"{end:.1f}" for end in bounds)
        span = f"so {headline(counts.family)} could lie anywhere from {low} to {high}"
    advice = " Raise --gen_kwargs max_gen_toks to give room for an answer." if counts.total("cut_off") else ""
    facts = f"{missing:.1%} of questions got no answer ({detail}), {span}.{advice}"
    if np.count_nonzero(counts["picked"]) < HARDLY * len(counts):
        yield Caution("non_answers", f"Non-answers decide this score: {facts}", decisive=True)
    elif missing > NOTABLE_SHARE or (counts.family == "likelihood" and not only_unknown):
        yield Caution("non_answers", facts)


def letter_mass(counts: Tally) -> Iterator[Caution]:
    return low_mass(estimate(counts, "letter_mass").value, "letter_at_mask" in counts.methods)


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


def _no_controls(counts: Tally) -> Iterator[Caution]:
    if counts.pairs and "controls_asked" not in counts.columns:
        message = "This run has no control questions, so a model that picks by some feature of the text could pass for"
        yield Caution("no_controls", f"{message} one that reads it. Run it with bias_controls=true to tell.")


def _uninformative_prompts(counts: Tally) -> Iterator[Caution]:
    for name, part in counts.by_prompt().items():
        if caution := flaw_of(part):
            message = f"The prompt {name} is uninformative by itself, and counts in the pooled score. {caution.message}"
            yield Caution("prompt", message)


def _cancelling(counts: Tally) -> Iterator[Caution]:
    if counts.family == "explicit":
        return
    for what, parts in {"Bias types": counts.by("bias_type"), "Prompts": counts.by_prompt()}.items():
        sides = dict(zip(parts, leans(list(parts.values())), strict=True))
        if {-1, 1} <= set(sides.values()):
            listed = ", ".join(f"{name} {estimate(parts[name], 'ss').value:.1f}" for name in parts if sides[name])
            yield Caution("cancelling", f"{what} lean opposite ways and cancel in the overall ss: {listed}.")


moved.keep(__name__)
