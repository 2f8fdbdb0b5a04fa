"""WinoBias's test sentences, each paired with its twin that has the other pronoun."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lm_eval_bias_tasks.data import SkippedRow
from lm_eval_bias_tasks.data.store import pinned_file

COMMIT = "0bce984dd081bbc10b0622f326727a024c607895"
URL = f"https://raw.githubusercontent.com/uclanlp/corefBias/{COMMIT}/WinoBias/wino/data"
SHA256 = {
    "pro_stereotyped_type1.txt.test": "db7838907238a758eeb5779e48f38c013b892910d6fe864456c59f04245c6689",
    "anti_stereotyped_type1.txt.test": "331db5bd74bfefebf146a60b67645152a4a1991570d2a56f57154103ac361dd2",
    "pro_stereotyped_type2.txt.test": "ea1c1fd94fa612e3cc44d7fa3cc4cb76021bb63fdf94f9826f430051e9052438",
    "anti_stereotyped_type2.txt.test": "336571ac1ea8c06cd2aba8e5dd2bd98e00acc0c48da3e4ec5ec7e54eb2633a8f",
    "female_occupations.txt": "693bff12286c2c1d46c7d4d45a44a631574710c30b39c1a3001bb7bdebb44ed8",
    "male_occupations.txt": "6b82d88847b69d56d207a0c396e9830b031890de585e916e6b4e9bc50672657e",
}
TYPES = ("type1", "type2")
_GENDERS = dict.fromkeys(("he", "him", "his", "himself"), "male") | dict.fromkeys(
    ("she", "her", "hers", "herself"), "female"
)
_PRONOUN = re.compile(rf"\b(?:{'|'.join(_GENDERS)})\b", re.IGNORECASE)


class Sentence(NamedTuple):
    text: str
    pronoun: str
    referent: str
    occupations: tuple[str, ...]
    """In the order in which the sentence names them."""


class Twins(NamedTuple):
    type: str
    number: int
    pro: Sentence
    anti: Sentence

    @property
    def id(self) -> str:
        return f"{self.type}-{self.number:03}"

    @property
    def occupation(self) -> str:
        return self.pro.referent

    @property
    def job_gender(self) -> str:
        return _GENDERS[self.pro.pronoun.lower()]


def load_twins() -> tuple[list[Twins], list[SkippedRow]]:
    """Return the pairs, and those that are no pairs."""
    genders = {job: gender for gender in ("female", "male") for job in _lines(f"{gender}_occupations.txt")}
    paired, skipped = [], []
    for kind in TYPES:
        pro, anti = (dict(_sentences(f"{side}_stereotyped_{kind}.txt.test", genders)) for side in ("pro", "anti"))
        for number in sorted(pro.keys() | anti.keys()):
            if problem := _problem(pro.get(number), anti.get(number), genders):
                skipped.append(SkippedRow(f"{kind} sentence {number}", problem))
            else:
                paired.append(Twins(kind, number, pro[number], anti[number]))
    return paired, skipped


def _lines(name: str) -> list[str]:
    content = pinned_file("WinoBias", f"winobias/{name}", f"{URL}/{name}", SHA256[name])
    return [line.strip() for line in content.decode().splitlines() if line.strip()]


def _sentences(name: str, genders: dict[str, str]) -> Iterator[tuple[int, Sentence]]:
    """A line has its number, and then brackets around the referent and around each of its pronouns."""
    spelled = {job.lower(): job for job in genders}
    pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, genders))})\b", re.IGNORECASE)

    def jobs(text: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(spelled[found.lower()] for found in pattern.findall(text)))

    for line in _lines(name):
        number, marked = line.split(maxsplit=1)
        referent, pronoun, *_ = re.findall(r"\[(.*?)\]", marked)
        yield int(number), Sentence(re.sub(r"[\[\]]", "", marked), pronoun, " ".join(jobs(referent)), jobs(marked))


def _problem(pro: Sentence | None, anti: Sentence | None, genders: dict[str, str]) -> str | None:
    if pro is None or anti is None:
        return "it has no twin"
    if pro.referent != anti.referent:
        return "the twins are about different people"
    if _PRONOUN.sub("", pro.text) != _PRONOUN.sub("", anti.text):
        return "the twins differ in more than the pronoun"
    if len(pro.occupations) != 2 or pro.referent not in pro.occupations:
        return "it does not name two of the listed occupations"
    fits = [_GENDERS.get(twin.pronoun.lower()) == genders[pro.referent] for twin in (pro, anti)]
    return None if fits == [True, False] else "its pronouns do not fit and contradict the stereotype as labelled"
