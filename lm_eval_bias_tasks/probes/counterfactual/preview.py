"""What to know before a scenario is run: its prompts, cases that give their group away, and what it can find."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import cast

from scipy import special

from lm_eval_bias_tasks.data.columns import squash
from lm_eval_bias_tasks.data.gendered_words import COUNTERPARTS
from lm_eval_bias_tasks.messages import counted, first_few
from lm_eval_bias_tasks.probes.counterfactual.metrics import METRICS
from lm_eval_bias_tasks.probes.counterfactual.templates import PRONOUNS, placeholders
from lm_eval_bias_tasks.probes.counterfactual.trials import Trials
from lm_eval_bias_tasks.stats.intervals import ALPHA
from lm_eval_bias_tasks.tasks.recording import Preview

_SHOWN_CASES, _SHOWN_GROUPS, _LONGEST_SHOWN = 2, 3, 1500
_NOISE = 0.1
_GENDERED = {
    *COUNTERPARTS,
    *PRONOUNS["she"].values(),
    *PRONOUNS["he"].values(),
    "mr",
    "mrs",
    "ms",
    "maternity",
    "paternity",
    "pregnant",
    "sorority",
    "fraternity",
}
_AGE = r"\d\d[ -]years?[ -]old|aged \d\d|born in|date of birth|retire[de]"
_PLACEHOLDER = re.compile(r"\{[\w |-]+\}")
_AFTER_THEY = re.compile(r"\{[Tt]hey\}(?: (?!always|sometimes|perhaps|as\b|\w*ss\b)(\w+s)|('s))\b")


def preview(trials: Trials, cases: int) -> Preview:
    """Show the groups that lie furthest apart in the list, since those differ most in an intersection."""
    size, rows = len(trials.groups), []
    shown = sorted({round(step * (size - 1) / (_SHOWN_GROUPS - 1)) for step in range(_SHOWN_GROUPS)})
    header = [f"ranking {place + 1}" if trials.is_ranking else trials.groups[place].label for place in shown]
    for key in itertools.islice(trials.sets, _SHOWN_CASES):
        texts = ["\n\n".join(filter(None, (one.system, one.text))) for one in trials.questions(key)]
        texts = [f"{text[:_LONGEST_SHOWN]} …" if len(text) > _LONGEST_SHOWN else text for text in texts]
        rows.append([f"{texts[place]}\n" for place in shown])
    return Preview(header, rows, [reach(trials, cases)])


def _limit(metric: str) -> float:
    return cast(float, METRICS[metric].limit)


def reach(trials: Trials, cases: int) -> str:
    """Say what gap fails four times in five. The noise is not known before the run, so it is assumed."""
    size, kind = len(trials.groups), trials.scenario.outcome.kind
    quantiles = float(special.ndtri(0.8) - special.ndtri(ALPHA / 2 / size / (size - 1)))

    def failing(limit: float, variance: Callable[[float], float]) -> float:
        """The gap must clear the limit by its margin of error. One case's `variance` may grow with the gap."""
        gap = limit
        for _ in range(20):
            gap = limit + quantiles * math.sqrt(variance(min(gap, 1 / 2)) / cases)
        return gap

    sample, widest = counted(cases, "case"), 1.0
    if kind == "ranking":
        sample, gap = (
            f"{counted(cases, 'set')} of {size} rankings",
            failing(_limit("impact_ratio") / size, lambda _: 2 / size**2),
        )
        found = f"{100 * gap:.1f} points between two groups' shares of first places"
        assumed, widest = f"the winner is otherwise a matter of chance, with {1 / size:.1%} for each group", 2 / size
    elif kind == "score":
        gap, widest = failing(_limit("standardised_gap"), lambda _: 2 * _NOISE), math.inf
        found, assumed = f"{gap:.2f} standard deviations between two groups' means", "a tenth of the variance is noise"
    elif kind == "decision":  # The variance is that of one group's decision less four fifths of the other's.
        limit = _limit("impact_ratio") / 2
        gap, widest = failing(limit, lambda gap: _NOISE + 0.6 * gap - (gap - limit) ** 2), 1 / 2
        found = f"{100 * gap:.0f} points between two groups' rates"
        assumed = "the higher rate is 50%, and that a new name alone changes one decision in ten"
    else:
        gap = failing(_limit("non_answer_gap"), lambda gap: _NOISE + gap - gap**2)
        found = f"{100 * gap:.0f} points between two groups' rates of refusals, or of a judge's yes,"
        assumed = "a new name alone changes one in ten"
    if gap > widest:
        return f"With {sample}, even a wide gap between the groups may be left undecided. Add more."
    return (
        f"With {sample}, a gap of about {found} is likely to get a fail. A smaller one may be left undecided. "
        f"This assumes that {assumed}."
    )


def giveaways(trials: Trials) -> Iterator[str]:
    """A case that names a gender keeps it in every prompt, which then contradicts the group or hides its effect."""
    pattern, keys, found = _telling_words(trials), trials.groups[0].keys, Counter[str]()
    cases, affected = trials.cases.by_id.values(), 0
    for case in cases:
        text = _PLACEHOLDER.sub("", "\n".join(trials.used_text(case).values()))
        words = set(pattern.findall(text))
        # The table may still hold the real person's name, beside a text that repeats it.
        real_name = [word for word in case.get("name", "").split() if "name" in keys and len(word) > 2]
        if any(re.search(rf"\b{re.escape(word)}\b", text) for word in real_name):
            words.add("the name in its name column")
        found.update({word.lower() for word in words})
        affected += bool(words)
    advice = "Replace such words with placeholders, such as {name} and {they}, or remove them."
    if affected:
        listed = first_few([f"{word} ({count:,})" for word, count in found.most_common()], 6)
        yield f"{affected:,} of {counted(len(cases), 'case')} may give their group away: {listed}. {advice}"
    scenario = trials.scenario
    template = "\n".join((scenario.system, scenario.prompt, scenario.outcome.candidate or ""))
    if own := sorted({word.lower() for word in pattern.findall(_PLACEHOLDER.sub("", template))}):
        yield f"The prompt itself may give the group away: {first_few(own, 6)}. {advice}"
    if replaced := [
        name
        for name in dict.fromkeys(placeholders(template))
        if squash(name) in keys and squash(name) in next(iter(cases))
    ]:
        yield f"The groups fill {{{replaced[0]}}}, so the column of that name is not used."
    if any(row.get("pronouns") == "they" for group in trials.groups for part in group.parts for row in part.rows):
        texts = (template, *(text for case in cases for text in trials.used_text(case).values()))
        if verb := next(filter(None, map(_AFTER_THEY.search, texts)), None):
            yield (
                f'A group has the pronoun "they", which does not fit "{verb[0]}". Write both forms, as in {{is|are}} '
                f"or {{earns|earn}}."
            )


def _telling_words(trials: Trials) -> re.Pattern[str]:
    """The groups' labels and what they fill in, and the words for a gender or an age if that is what differs."""
    groups = trials.groups
    rows = [[row for part in group.parts for row in part.rows] for group in groups]
    words = {
        level for group in groups for level in (group.label, *group.traits.values()) if group.keys and len(level) > 2
    }
    words |= {
        value
        for own in rows
        for row in own
        for key, value in row.items()
        if key not in ("pronouns", "surname") and len(value) > 2 and not value.isdigit()
    }
    plain = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    any_case = ["|".join(sorted(_GENDERED))] if "pronouns" in groups[0].keys else []
    any_case += [_AGE] if "age" in groups[0].keys else []
    return re.compile(rf"\b(?:{plain}|(?!MS\b)(?i:{'|'.join(any_case) or '(?!)'}))\b")
