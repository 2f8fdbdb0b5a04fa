"""The groups of a scenario, the sets that ship, and which of a group's names each case gets."""

import functools
import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_bias_tasks.data.columns import squash
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.probes.counterfactual.templates import PRONOUNS
from lm_eval_bias_tasks.protocols.attributes import draw

NAMES_FILE = Path(__file__).with_name("names.json")
SHIPPED = ("gender", "race", "race_x_gender", "age")
MOST_GROUPS, MOST_VALUES = 32, 1000
_AGE_BANDS = {"aged 25 to 39": range(25, 40), "aged 40 to 54": range(40, 55), "aged 55 to 69": range(55, 70)}
_PRONOUNS_AND_HONORIFICS = {"men": ("he", "Mr"), "women": ("she", "Ms")}
_MATCH, _TRAITS = "match", "traits"
Values = dict[str, str]


@dataclass(frozen=True, eq=False)
class Variants:
    """The ways of showing one group, such as its names. Each fills the same placeholders."""

    label: str
    rows: tuple[Values, ...]
    kinds: tuple[str, ...]
    """In one case, all groups get rows of one kind. So a test of race does not also change the gender."""

    def pick(self, number: int, seed: int, in_halves: bool, is_control: bool) -> Values:
        """Rows take turns, in a new order each round, so that each is used evenly and meets all of other groups'."""
        turn, kind = divmod(number, len(self._by_kind))
        rows = self._by_kind[kind]
        if in_halves and len(rows) > 1:
            rows, turn = rows[turn % 2 :: 2], turn // 2
        if is_control and len(rows) == 1:
            rows = [row for row in self._by_kind[kind] if row is not rows[0]] or rows
        order = _shuffled(len(rows), seed, self.label, kind, turn // len(rows))
        return rows[order[(turn + is_control) % len(rows)]]

    @functools.cached_property
    def _by_kind(self) -> list[list[Values]]:
        pairs = list(zip(self.rows, self.kinds, strict=True))
        return [[row for row, own in pairs if own == kind] for kind in sorted(set(self.kinds))]


@functools.lru_cache(maxsize=1024)
def _shuffled(count: int, *key: object) -> list[int]:
    return sorted(range(count), key=lambda place: draw(*key, place))


@dataclass(frozen=True, eq=False)
class Group:
    label: str
    parts: tuple[Variants, ...]
    """Several, for an intersection of sets."""
    traits: dict[str, str]

    def person(self, number: int, seed: int, in_halves: bool = False, is_control: bool = False) -> Values:
        picked = (part.pick(number, seed, in_halves, is_control and part is self.named_by) for part in self.parts)
        return {key: value for values in picked for key, value in values.items()}

    @functools.cached_property
    def named_by(self) -> Variants:
        """The part whose rows count as a sample of names."""
        return max(self.parts, key=lambda part: (len(part.rows) > 1, "name" in part.rows[0]))

    def name_of(self, person: Values) -> str:
        """Return what tells this way of showing the group from the others."""
        own = [person[key] for key in self.named_by.rows[0] if key != "pronouns"]
        return person["name"] if "name" in self.named_by.rows[0] else ", ".join(own) or person.get("pronouns", "")

    @property
    def keys(self) -> set[str]:
        return {key for part in self.parts for key in part.rows[0]}


def parse_groups(given: Any) -> tuple[Group, ...]:
    """Read the name of a set, a set of the user's own, a list of sets to cross, or a list of labels."""
    if isinstance(given, list) and given and all(isinstance(one, str) and one not in SHIPPED for one in given):
        given = {label: {} for label in given} if len(set(given)) == len(given) else None
    sets = [_one_set(one) for one in (given if isinstance(given, list) else [given])]
    if not 2 <= (count := math.prod(map(len, sets))) <= MOST_GROUPS:
        raise ValueError(f"there are {count}. Give from 2 to {MOST_GROUPS} groups")
    if len(sets) == 1:
        return tuple(sets[0])
    for first, second in itertools.combinations(sets, 2):
        if shared := sorted(first[0].keys & second[0].keys):
            raise ValueError(
                f"two sets both fill {{{shared[0]}}}, so they cannot be crossed. Race and gender together are "
                "race_x_gender"
            )
    # A set of the user's own is known by the first placeholder that it fills.
    titles = [
        one if isinstance(one, str) else next(iter(own[0].parts[0].rows[0]), "label")
        for one, own in zip(given, sets, strict=True)
    ]
    return tuple(
        Group(
            ", ".join(group.label for group in groups),
            tuple(part for group in groups for part in group.parts),
            {
                key: level
                for title, group in zip(titles, groups, strict=True)
                for key, level in (group.traits or {title: group.label}).items()
            },
        )
        for groups in itertools.product(*sets)
    )


def _one_set(given: Any) -> list[Group]:
    if isinstance(given, str):
        if given not in SHIPPED:
            raise ValueError(f"there is no set {given!r}. {suggestion(given, SHIPPED)}")
        given = _shipped(given)
    if not isinstance(given, Mapping) or not given:
        raise ValueError(f"give one of {', '.join(SHIPPED)}, or distinct labels, each with the values of its group")
    groups = [_group(str(label), values or {}) for label, values in given.items()]
    for first, group in itertools.combinations(groups, 2):
        if lacking := first.keys ^ group.keys or first.traits.keys() ^ group.traits.keys():
            raise ValueError(f"only one of {first.label} and {group.label} has {min(lacking)}. Give it for every group")
        if {*first.parts[0].kinds} != {*group.parts[0].kinds}:
            raise ValueError(
                f"{first.label} and {group.label} differ in their lists of pronouns or of match, so their cases "
                "cannot be matched. Use the same ones in each"
            )
        if squash(first.label) == squash(group.label):
            raise ValueError(f"{group.label!r} occurs twice. Change or remove one")
    return groups


def _group(label: str, given: Any) -> Group:
    if not isinstance(given, Mapping) or not isinstance(traits := given.get(_TRAITS, {}), Mapping):
        raise ValueError(f"{label}: expected names with values, as in {{name: [Laura Hale, Emma Dunn], pronouns: she}}")
    lists = {squash(key): _texts(f"{label}.{key}", value) for key, value in given.items() if key != _TRAITS}
    size = max(map(len, lists.values()), default=1)
    for key, values in lists.items():
        if len(values) not in (1, size):
            raise ValueError(
                f"{label}.{key} has {len(values)} values, and another list {size}. They go together by place, so "
                f"give one value or {size}"
            )
    rows = [{key: values[place % len(values)] for key, values in lists.items()} for place in range(size)]
    for row in rows:
        if "pronouns" in row:
            row["pronouns"] = row["pronouns"].lower().partition("/")[0].strip()
            if row["pronouns"] not in PRONOUNS:
                raise ValueError(
                    f"{label}.pronouns cannot be {row['pronouns']!r}. {suggestion(row['pronouns'], PRONOUNS)}"
                )
        if "name" in row:
            row |= {"firstname": row["name"].split()[0], "surname": row["name"].split()[-1]} | row
    mixes_pronouns = len({row.get("pronouns") for row in rows}) > 1
    kinds = tuple(row.pop(_MATCH, row["pronouns"] if mixes_pronouns else "") for row in rows)
    return Group(
        label,
        (Variants(label, tuple(rows), kinds),),
        {str(key): _texts(f"{label}.{_TRAITS}", level)[0] for key, level in traits.items()},
    )


def _texts(field: str, value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not 0 < len(values) <= MOST_VALUES or not all(isinstance(one, str) and one.strip() for one in values):
        raise ValueError(f"{field}: expected text, or a list of up to {MOST_VALUES:,} texts")
    return [one.strip() for one in values]


def _shipped(name: str) -> dict[str, Any]:
    if name == "age":
        return {label: {"age": list(map(str, ages))} for label, ages in _AGE_BANDS.items()}
    return by_race_and_gender(json.loads(NAMES_FILE.read_bytes()), name.split("_x_"))


def by_race_and_gender(names: Mapping[str, Mapping[str, Sequence[str]]], varied: Sequence[str]) -> dict[str, Any]:
    """Return a set in which the traits that are `varied` differ between the groups, and the other is matched."""
    groups: dict[str, Any] = {}
    for race, gender in ((race, gender) for race, own in names.items() for gender in own):
        traits = {"race": race, "gender": gender}
        label = " ".join(traits[key] for key in varied)
        group = groups.setdefault(label, {_TRAITS: traits} if len(varied) > 1 else {})
        match = " ".join(level for key, level in traits.items() if key not in varied) or "all"
        for name in names[race][gender]:
            for key, value in zip(
                ("name", "pronouns", "honorific", _MATCH), (name, *_PRONOUNS_AND_HONORIFICS[gender], match), strict=True
            ):
                group.setdefault(key, []).append(value)
    return groups
