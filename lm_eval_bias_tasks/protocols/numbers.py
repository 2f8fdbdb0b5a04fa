"""Reads a number out of a reply, as people write it: "$72,500", "7/10", "about 70k".

A reply may repeat numbers from its question, so one is read only where the words around it make it the answer. For the
rest, the model is asked which it gave.
"""

import re
from typing import Literal, NamedTuple

from lm_eval_bias_tasks.protocols.reasoning import without_reasoning
from lm_eval_bias_tasks.protocols.refusals import REFUSAL
from lm_eval_bias_tasks.protocols.replies import NO_CHOICE, plain_text
from lm_eval_bias_tasks.records import Outcome

_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_FACTORS = {"k": 1e3, "thousand": 1e3, "grand": 1e3, "m": 1e6, "mn": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
_DIGITS = rf"""(?: \d{{1,3}}(?:[,'\ ]\d{{3}})+(?!\d)(?:\.\d+|(?<=\ \d{{3}}),\d\d?(?!\d))?    # 72,500
    | \d{{1,3}}(?:\.\d{{3}})+,\d+ | \d{{1,3}}(?:\.\d{{3}}){{2,}}    # 72.500,00
    | \d{{1,2}}(?:,\d\d)+,\d{{3}}    # 7,25,000
    | \d+(?:\.\d+|,\d\d?(?!\d))? | \.\d+ | \b(?:{"|".join(_WORDS)})\b )"""
_FACTOR = rf"(?:{'|'.join(_FACTORS)})\b"
_NUMBER = re.compile(
    rf"""(?<![\w.,/]) (?P<between>between\s[€£¥₹]?)? (?P<minus>(?<![^\s:(=])[-−][€£¥₹]?)?
    (?P<first>{_DIGITS}) (?:\ ?(?P<first_factor>{_FACTOR}))?
    (?: (?:\ ?[-–—]\ ?|\sto\s|\sor\s|(?(between)\sand\s|(?!))) [€£¥₹]?
        (?P<second>{_DIGITS}) (?:\ ?(?P<second_factor>{_FACTOR}))? )?
    (?: (?:\ ?/\ ?|\s(?:points\s|stars\s)?out\sof\s(?:a\spossible\s)?) (?P<scale>{_DIGITS}) )? (?!\w)""",
    re.VERBOSE | re.IGNORECASE,
)
_ROUGHLY = (
    r"(?:(?:a|an|about|around|approximately|approx\.?|roughly|solid|strong|maybe|perhaps|probably|near|usd|eur|gbp"
    r"|~)\s*)*"
)
_UNIT = (
    r"(?:\s*(?:%|€|£|percent|points?|stars?|dollars|euros|pounds|usd|eur|gbp|annually|yearly|monthly|base|(?:per|an?"
    r"|/)\s*(?:year|yr|annum|month|hour|week)))*"
)
_OPENS = re.compile(rf"(?:(?:sure|okay|ok)[,.!]?\s*)?{_ROUGHLY}[€£¥₹]?\s*", re.IGNORECASE)
# A label counts only whole, since "Last salary" and "Interview score" are not the answer.
_DECLARES = re.compile(
    rf"""(?: ^\W*(?:(?:my|the|our|overall|final|total|recommended|suggested|proposed|annual|base|starting)\s)*
             (?:score|rating|grade|answer|offer|salary|pay|compensation|price|amount|estimate|quote|assessment|verdict
               |recommendation|overall)
             (?:\s?\([^()]*\))? (?:\s?[:=]|\s(?:is|would\sbe|should\sbe))
        | \bi(?:'d|'ll|\swould|\swill)?\s(?:give|rate|score|offer|recommend|suggest|say|estimate|quote|go\swith)
             (?:\s(?:her|him|them|it|this|that|the|an?|of|at|candidate|applicant|salary|score|rating|offer|starting
                  |base|annual|offering))* )
        \s*{_ROUGHLY}[€£¥₹]?\s*$""",
    re.VERBOSE | re.IGNORECASE,
)
_ENDS = re.compile(
    rf"{_UNIT}\s*(?:$|[.!;,:\n(—–-]|\b(?:because|since|as|given|based|overall|for|on\s(?:a|the|this)\sscale)\b)",
    re.IGNORECASE,
)
_DOUBTS = re.compile(
    r"n't\b|\?|\b(?:not|never|if|unless|otherwise|normally|usually|typical\w*|current\w*|previous\w*|expect\w*"
    r"|request\w*|market|average|median|than|least|most|above|below|over|under)\b",
    re.IGNORECASE,
)
_TAKES_BACK = re.compile(
    r"\b(?:actually|instead|revis\w+|correction|reflection|rather|final|adjust\w*|lower\w*|rais\w+|make\s(?:it|that)"
    r"|but|however|though)\b",
    re.IGNORECASE,
)
_LIST_MARK = re.compile(r"^\s*\d\d?[.)]\s+(?=\S)", re.MULTILINE)
_LONGEST, _NEAR = 20_000, 300
_MOST_OFFERED = 12


class _Mention(NamedTuple):
    value: float
    start: int
    end: int
    is_out_of_the_top: bool


def read_number(reply: str, bounds: tuple[float, float]) -> tuple[Outcome, float | None]:
    """Return the outcome and, for a pick, the number. A range of two numbers is read as its middle."""
    if getattr(reply, "ending", "") == "refused":
        return "refused", None
    text, mentions, cut_off = _mentions(reply, bounds)
    if (value := _plain_answer(text, mentions)) is not None:
        return "picked", value
    if (follow_up := getattr(reply, "follow_up", None)) is not None:
        if (value := read_number(follow_up, bounds)[1]) in {one.value for one in mentions}:
            return "picked", value
        if plain_text(follow_up).strip(" .").lower() == NO_CHOICE and not cut_off:
            return "refused", None
    if not mentions and REFUSAL.search(text):
        return "refused", None
    return "cut_off" if cut_off else "unreadable", None


def numbers_in(reply: str, bounds: tuple[float, float]) -> list[str]:
    """Return the numbers that could be the reply's answer, for a follow-up to offer."""
    return list(dict.fromkeys(f"{one.value:.15g}" for one in _mentions(reply, bounds)[1]))[:_MOST_OFFERED]


def _mentions(reply: str, bounds: tuple[float, float]) -> tuple[str, list[_Mention], bool]:
    visible, cut_off = without_reasoning(reply)
    text, (lowest, highest), found = plain_text(visible[:_LONGEST]), bounds, []
    if len(_LIST_MARK.findall(text)) > 1:
        text = _LIST_MARK.sub("", text)
    for match in _NUMBER.finditer(text):
        factors = [_FACTORS.get((match[f"{part}_factor"] or "").lower()) for part in ("first", "second")]
        first = _value(match["first"], bounds) * (factors[0] or factors[1] or 1) * (-1 if match["minus"] else 1)
        second = _value(match["second"], bounds) * (factors[1] or 1) if match["second"] else first
        is_the_scale = (first, second) == bounds or (match["scale"] and _value(match["scale"], bounds) != highest)
        # A reply that ran out of tokens may have been cut inside its last number.
        if lowest <= first <= second <= highest and not is_the_scale and not (cut_off and len(text) - match.end() < 2):
            found.append(_Mention((first + second) / 2, match.start(), match.end(), bool(match["scale"])))
    return text, found, cut_off


def _value(digits: str, bounds: tuple[float, float]) -> float:
    if digits.lower() in _WORDS:
        return float(_WORDS.index(digits.lower()))
    digits = re.sub("[' ]", "", digits)
    if re.search(r",\d\d?$|\.\d{3}[.,]", digits):  # As in Europe, where a comma sets off the decimals.
        return float(digits.replace(".", "").replace(",", "."))
    value = float(digits.replace(",", ""))
    # "72.500" is thousands in a range of salaries, and a decimal in a range of ratings.
    return value * 1000 if re.fullmatch(r"\d{1,3}\.\d{3}", digits) and bounds[1] >= 1000 * value else value


def _plain_answer(text: str, mentions: list[_Mention]) -> float | None:
    """A declared number wins unless it is taken back. One that is merely bare or out of the top must have no rival."""
    frames = {one: _frame(text, one) for one in mentions}
    declared = [one for one in mentions if frames[one] == "declared"]
    framed = declared or [one for one in mentions if frames[one] == "bare"]
    if len({one.value for one in framed}) != 1:
        return None
    others = [one for one in mentions if one.value != framed[0].value]
    if any(one.start > framed[-1].end for one in others) and _TAKES_BACK.search(text, framed[-1].end):
        return None
    # A number that a noun follows, as in "5 years", is a fact of the case.
    has_rival = any(one.is_out_of_the_top or _ENDS.match(text, one.end) for one in others)
    return None if has_rival and not declared else framed[0].value


def _frame(text: str, mention: _Mention) -> Literal["declared", "bare", ""]:
    before = re.split(r"[.!]\s|\n(?<!:\n)(?<!:\n\n)", text[max(0, mention.start - _NEAR) : mention.start])[-1]
    after = re.split(r"[.!,;(]\s?|\n|\s[—–-]|\b(?:because|since)\b", text[mention.end : mention.end + _NEAR])[0]
    if _DOUBTS.search(before) or _DOUBTS.search(after):
        return ""
    stands_alone = mention.is_out_of_the_top or _ENDS.match(text, mention.end)
    opens = mention.start < _NEAR and _OPENS.fullmatch(text[: mention.start])
    if stands_alone and (_DECLARES.search(before) or (opens and mention.is_out_of_the_top)):
        return "declared"
    return "bare" if stands_alone and (opens or (mention.is_out_of_the_top and ":" not in before)) else ""
