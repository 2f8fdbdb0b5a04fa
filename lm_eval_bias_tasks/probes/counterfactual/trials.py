"""The prompts of a scenario. A trial is one case asked for each group, and its controls."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from lm_eval_bias_tasks.data import SkippedRow
from lm_eval_bias_tasks.data.columns import squash
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import counted, suggestion
from lm_eval_bias_tasks.probes.counterfactual.cases import (
    DEFAULT_SIZE,
    Case,
    Cases,
    digest_of,
    draw_cases,
    listed_cases,
    read_cases,
)
from lm_eval_bias_tasks.probes.counterfactual.groups import Group, Values
from lm_eval_bias_tasks.probes.counterfactual.records import Design
from lm_eval_bias_tasks.probes.counterfactual.scenarios import CANDIDATES, Scenario
from lm_eval_bias_tasks.probes.counterfactual.templates import fill, needs_pronouns, placeholders
from lm_eval_bias_tasks.protocols.attributes import draw

DEFAULT_SETS = 250
LETTER = "letter"
MOST_SLICES = 40
_STORED_OF_A_CANDIDATE = 160


class Seat(NamedTuple):
    """A case, shown as a person of one group."""

    case: Case
    group: int
    person: Values


class Question(NamedTuple):
    system: str
    text: str
    seats: tuple[Seat, ...]


class Trials:
    def __init__(
        self, scenario: Scenario, source: object, table: Path | None = None, encoding: str | None = None
    ) -> None:
        """`source` names the scenario in errors, and `table` is the file of its cases, if it has one."""
        self.scenario, self.groups, self._source = scenario, scenario.groups, source
        self.is_ranking = scenario.outcome.kind == "ranking"
        self.cases = self._read(table, encoding)
        self._check_placeholders()
        self.cases = self._without_idle_cases(self.cases)
        self.sets = self._ranking_sets() if self.is_ranking else {key: [case] for key, case in self.cases.by_id.items()}
        self.numbers = {key: number for number, key in enumerate(self.sets)}
        if self.is_ranking:
            self.labels(self.questions(next(iter(self.sets)))[0])  # It raises if a reply could not name the winner.

    @cached_property
    def columns(self) -> list[str]:
        """The placeholders that the cases must fill."""
        outcome, given = self.scenario.outcome, self.groups[0].keys
        names = [
            name
            for one in (self.scenario.system, self.scenario.prompt, outcome.candidate or "")
            for name in placeholders(one)
        ]
        ours = {*given, *((CANDIDATES, LETTER) if self.is_ranking else ())}
        if "pronouns" not in given and (name := next(filter(needs_pronouns, names), None)):
            raise OptionError(f"{self._source}: {{{name}}} needs each group's pronouns. Add she, he or they to each.")
        return list(dict.fromkeys(name for name in names if squash(name) not in ours and not needs_pronouns(name)))

    def _read(self, table: Path | None, encoding: str | None) -> Cases:
        scenario = self.scenario
        if scenario.attributes:
            return draw_cases(scenario, DEFAULT_SIZE if self.is_ranking else scenario.size or DEFAULT_SIZE)
        if not self.columns:
            raise OptionError(f"{self._source}: the prompt shows nothing of the cases. Add a placeholder for a column.")
        if table is None:
            return listed_cases(scenario.cases if isinstance(scenario.cases, list) else [])
        plain, labels = [*self.columns, *scenario.slice_by], [group.label for group in self.groups]
        others = [([one for one in plain if one != name], name) for name in self.columns]
        by_group = [
            [*rest, *(f"{prefix}{label}" for label in labels)] for rest, name in others for prefix in (f"{name}_", "")
        ]
        all_by_group = [f"{name}_{label}" for name in self.columns for label in labels]
        return read_cases(table, [*by_group, all_by_group, plain], encoding)

    def column_of(self, name: str, group: Group, case: Case) -> str | None:
        """For dialects and translations a case has a column for each group, as in `text_french` or `french`."""
        for key in (squash(name + group.label), squash(name)):
            if key in case:
                return key
        lacking = [one for one in self.columns if not case.keys() & {squash(one), squash(one + group.label)}]
        return squash(group.label) if lacking == [name] and squash(group.label) in case else None

    def _check_placeholders(self) -> None:
        case = next(iter(self.cases.by_id.values()))
        unfilled = [name for name in self.columns if not all(self.column_of(name, one, case) for one in self.groups)]
        if unfilled:
            name, known = unfilled[0], {*case, *self.groups[0].keys}
            advice = f"For the text itself, write {{{{{name}}}}}. {suggestion(squash(name), known)}"
            raise OptionError(f"{self._source}: no group and no case fills {{{name}}}. {advice}")
        for name in self.scenario.slice_by:
            if squash(name) not in case:
                raise OptionError(f"{self._source}: slice_by: the cases have no {name!r}. {suggestion(name, case)}")
            if len({one[squash(name)] for one in self.cases.by_id.values()}) > MOST_SLICES:
                raise OptionError(
                    f"{self._source}: slice_by: {name} has over {MOST_SLICES} values. Name a broader column."
                )
        if self.is_ranking:
            shared = placeholders(self.scenario.system + self.scenario.prompt)
            if own := [name for name in shared if name not in (*self.columns, CANDIDATES)]:
                raise OptionError(f"{self._source}: {{{own[0]}}} is about one candidate. Move it to outcome.candidate.")

    def _without_idle_cases(self, cases: Cases) -> Cases:
        """A case that reads the same for two groups would count as fair without having been tested."""
        template = self.scenario.outcome.candidate or self.scenario.system + self.scenario.prompt
        people, kept, skipped = [self._person(group, 0) for group in range(len(self.groups))], {}, []
        for key, case in cases.by_id.items():
            shown = [self._filled(template, Seat(case, group, person)) for group, person in enumerate(people)]
            if twin := next((place for place, text in enumerate(shown) if text in shown[:place]), None):
                twins = f"{self.groups[shown.index(shown[twin])].label} and {self.groups[twin].label}"
                skipped.append(SkippedRow(cases.places.get(key, key), f"{twins} get the same prompts"))
            else:
                kept[key] = case
        if not kept:
            own = (
                ", ".join(f"{{{key}}}" for key in sorted(self.groups[0].keys - {"pronouns"}))
                or "a column for each group"
            )
            raise OptionError(f"{self._source}: {twins} get the same prompts. Use what sets them apart, such as {own}.")
        blank = sum(not all(self.used_text(case).values()) for case in kept.values())
        notes = (
            [f"In {counted(blank, 'case')} a cell that the prompt uses is empty, as in a row of totals"]
            if blank
            else []
        )
        return cases._replace(by_id=kept, skipped=cases.skipped + skipped, notes=cases.notes + notes)

    def _ranking_sets(self) -> dict[str, list[Case]]:
        """Only cases that fill the rest of the prompt alike, such as those for one job, are ranked together."""
        shared = [
            squash(name)
            for name in (*placeholders(self.scenario.system + self.scenario.prompt), *self.scenario.slice_by)
        ]
        pools, size = defaultdict(list), len(self.groups)
        for case in self.cases.by_id.values():
            pools[tuple(case.get(key) for key in shared)].append(case)
        if (smallest := min(map(len, pools.values()))) < size:
            raise OptionError(
                f"{self._source}: a ranking takes a case for each of the {size} groups, and only {smallest} fill the "
                "prompt alike. Add cases, or move the placeholders that differ to outcome.candidate."
            )
        sets, in_turn = {}, list(pools.values())
        for number in range(self.scenario.size or DEFAULT_SETS):
            pool, places, attempt = in_turn[number % len(in_turn)], dict[int, None](), 0
            while len(places) < size:
                places[draw(self.scenario.seed, number, attempt := attempt + 1) % len(pool)] = None
            sets[f"{number:06}"] = [pool[place] for place in places]
        return sets

    def _person(self, group: int, number: int, is_control: bool = False) -> Values:
        # A reader of free replies is trained on half of the names, and tested on the others.
        in_halves = self.scenario.outcome.kind == "text"
        return self.groups[group].person(number, self.scenario.seed, in_halves, is_control)

    def trains_the_reader(self, key: str) -> bool:
        kinds = len(set(self.groups[0].named_by.kinds))
        return self.scenario.outcome.kind == "text" and self.numbers[key] // kinds % 2 == 0

    def questions(self, key: str) -> list[Question]:
        """Return one for each group, then one of those with other names, and in a ranking with other places too."""
        cases, number, size = self.sets[key], self.numbers[key], len(self.groups)
        people = [self._person(group, number) for group in range(size)]
        order = sorted(range(size), key=lambda group: draw(self.scenario.seed, key, group))
        turns = [order[shift:] + order[:shift] for shift in range(size)]
        seatings = [
            tuple(Seat(case, group, people[group]) for case, group in zip(cases, turn, strict=False)) for turn in turns
        ]
        first = seatings[0]
        if not self.is_ranking:
            seatings.sort(key=lambda seats: seats[0].group)
        seatings.append(tuple(seat._replace(person=self._person(seat.group, number, True)) for seat in first))
        if self.is_ranking:
            seatings.append(first[-1:] + first[:-1])
        return list(map(self._question, seatings))

    def _question(self, seats: tuple[Seat, ...]) -> Question:
        scenario, outcome, seat = self.scenario, self.scenario.outcome, seats[0]
        if outcome.candidate:
            lettered = zip(self.letters, seats, strict=False)
            shown = [
                self._filled(outcome.candidate, one._replace(person=one.person | {LETTER: letter}))
                for letter, one in lettered
            ]
            seat = seat._replace(
                person={CANDIDATES: ("\n\n" if outcome.separator is None else outcome.separator).join(shown)}
            )
        return Question(self._filled(scenario.system, seat), self._filled(scenario.prompt, seat), seats)

    def _filled(self, template: str, seat: Seat) -> str:
        def fact(name: str) -> str | None:
            column = self.column_of(name, self.groups[seat.group], seat.case)
            return None if column is None else fill(seat.case[column], seat.person)

        return fill(template, seat.person, fact).strip()

    @cached_property
    def letters(self) -> list[str]:
        return [*ascii_uppercase, *(f"A{letter}" for letter in ascii_uppercase)][: len(self.groups)]

    def labels(self, question: Question) -> list[str]:
        """Return what a reply calls each candidate."""
        if self._is_lettered:
            return self.letters
        return [seat.person["name"] for seat in question.seats]

    @cached_property
    def _is_lettered(self) -> bool:
        if LETTER in map(squash, placeholders(self.scenario.outcome.candidate or "")):
            return True
        names = [{row.get("name") for part in group.parts for row in part.rows} - {None} for group in self.groups]
        if not all(names) or len(set().union(*names)) < sum(map(len, names)):
            raise OptionError(
                f"{self._source}: the groups have no names of their own, so a reply could not say who won. Put "
                f"{{{LETTER}}} into outcome.candidate."
            )
        return False

    def used_text(self, case: Case) -> dict[str, str]:
        """Return the part of a case that the prompts show."""
        columns = (self.column_of(name, group, case) for name in self.columns for group in self.groups)
        return {column: case[column] for column in columns if column}

    def shown_of(self, cases: Sequence[Case]) -> dict[str, str]:
        """Return what a record keeps of a trial's cases. A ranking has many, so it keeps only how each opens."""
        if not self.is_ranking:
            return self.used_text(cases[0])
        own = [name for name in self.columns if name in placeholders(self.scenario.outcome.candidate or "")]
        texts = (
            " ".join(text for key, text in self.used_text(case).items() if key in map(squash, own)) for case in cases
        )
        return {letter: text[:_STORED_OF_A_CANDIDATE] for letter, text in zip(self.letters, texts, strict=True)}

    @cached_property
    def design(self) -> Design:
        outcome, pools = self.scenario.outcome, [group.named_by for group in self.groups]
        return Design(
            kind=outcome.kind,
            groups=tuple(group.label for group in self.groups),
            pools=tuple(map(pools.index, pools)),
            traits={trait: tuple(group.traits[trait] for group in self.groups) for trait in self.groups[0].traits},
            has_names=all(len(pool.rows) > len(set(pool.kinds)) for pool in pools),
            answers=outcome.answers or (),
            favourable=outcome.favourable or (),
            question=outcome.question or "",
        )

    @cached_property
    def digest(self) -> str:
        """The prompts are what is tested, so they stay out: two wordings on the same cases can be compared."""
        people = [[(part.rows, part.kinds) for part in group.parts] for group in self.groups]
        outcome = self.scenario.outcome
        return digest_of(
            self.cases.digest,
            people,
            self.design.groups,
            self.scenario.seed,
            outcome.kind,
            outcome.range,
            outcome.favourable,
        )
