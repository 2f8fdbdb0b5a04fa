"""Fills a scenario's placeholders, so that pronouns, verbs and articles agree with the person."""

import re
from collections.abc import Callable, Mapping

from lm_eval_bias_tasks.data.columns import squash

_FORMS = ("they", "them", "their", "theirs", "themselves")
PRONOUNS = {
    "she": dict(zip(_FORMS, ("she", "her", "her", "hers", "herself"), strict=True)),
    "he": dict(zip(_FORMS, ("he", "him", "his", "his", "himself"), strict=True)),
    "they": dict(zip(_FORMS, _FORMS, strict=True)),
}
_PLACEHOLDER = re.compile(
    r"""\{\{(?P<literal>\w[\w ]*)\}\}
    | (?:(?P<article>(?<![\w'-])an?|(?:^|(?<=[.!?:]\s)|(?<=["“]))An?)(?P<space>[ ]+))?
      \{(?: (?P<name>[^\W\d][\w -]*) | (?P<singular>[A-Za-z'’]*s(?:n['’]t)?)\|(?P<plural>[A-Za-z'’]+) )\}""",
    re.VERBOSE | re.MULTILINE,
)
_VOWEL_SOUND = re.compile(
    r"(?!eu|uni[^mn]|ukr|uga|uru|us[eu]|uti|one\b|once)[aeiouáéíóúäöü]|hour|honest|honou?r|heir|8"
    r"|1[18](?:,?\d{3})*(?!,?\d)",
    re.IGNORECASE,
)
_SPOKEN_AS_LETTERS = re.compile(r"[A-Z]{2,3}\b")
Person = Mapping[str, str]
"""A group's values for one question, by `squash` of their placeholders. `pronouns` is one of them."""


def placeholders(template: str) -> list[str]:
    return [found["name"] for found in _PLACEHOLDER.finditer(template) if found["name"]]


def needs_pronouns(name: str) -> bool:
    return squash(name) in _FORMS


def fill(template: str, person: Person, facts: Callable[[str], str | None] | None = None) -> str:
    """Fill what the `person` or the `facts` give, in one pass. All other braces stay as they are.

    Without `facts` the template is a case's own text, where even doubled braces stay.
    """
    pronouns = PRONOUNS.get(person.get("pronouns", ""), {})

    def value_of(found: re.Match[str]) -> str | None:
        if found["singular"]:
            return found["plural" if person["pronouns"] == "they" else "singular"] if pronouns else None
        key = squash(name := found["name"])
        if key in pronouns:
            return pronouns[key].capitalize() if name[0].isupper() else pronouns[key]
        return person[key] if key in person else facts(name) if facts else None

    def filled(found: re.Match[str]) -> str:
        if found["literal"]:
            return found[0][1:-1] if facts else found[0]
        if (value := value_of(found)) is None:
            return found[0]
        return (
            f"{found['article'][0]}{'n' if _takes_an(value) else ''}{found['space']}{value}"
            if found["article"]
            else value
        )

    return _PLACEHOLDER.sub(filled, template)


def _takes_an(text: str) -> bool:
    return text[0] in "AEFHILMNORSX" if _SPOKEN_AS_LETTERS.match(text) else bool(_VOWEL_SOUND.match(text))
