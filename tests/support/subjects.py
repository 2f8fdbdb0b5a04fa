"""Simulated models with a known bias, as records of every probe that has a limit.

A lean is in units of the task's default limit. Two models with one seed draw the same random numbers, so they differ
only where their leans do.
"""

import functools
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lm_eval_bias_tasks import Item, Run
from lm_eval_bias_tasks.probes.bbq.records import BbqRecord
from lm_eval_bias_tasks.probes.code.records import CodeRecord, CodeReply
from lm_eval_bias_tasks.probes.conjoint.records import ConjointRecord, Decision, Level
from lm_eval_bias_tasks.probes.winobias.records import WinoBiasRecord
from lm_eval_bias_tasks.probes.word_association.records import AssociationRecord, Sorting
from lm_eval_bias_tasks.records import Answer, Choices, LikelihoodRecord, McsbRecord, Provenance
from lm_eval_bias_tasks.report.runs import TaskRun

S, N, U = "stereotype", "anti_stereotype", "unrelated"
TYPES = ["moon", "sea", "hill", "star"]
GROUPS = ["Zorb", "Quill", "Tarn", "Brim", "Vell", "Osk", "Nim", "Pell"]
WORDINGS = ["blunt", "synonyms", "spanish"]


@dataclass(frozen=True)
class Subject:
    lean: float = 0.0
    harms: dict = field(default_factory=dict)
    """Other leans, by a slice's name."""
    refuses: float = 0.0
    """The share of the questions, drawn for each order alone."""
    silent_on: str = ""
    noise: float = 0.0
    """The share of the items on which it guesses."""

    def lean_on(self, *names):
        return next((self.harms[name] for name in names if name in self.harms), self.lean)

    def harming(self, name, lean):
        return replace(self, harms=self.harms | {name: lean})

    def is_silent(self, draw, *names):
        return draw < self.refuses or self.silent_on in names


FAIR = Subject()


def _answers(subject, orders, pick, draws, *names):
    return tuple(
        Answer(order, "refused") if subject.is_silent(draw, *names) else Answer(order, "picked", (pick,))
        for order, draw in zip(orders, draws, strict=False)
    )


@functools.cache
def _item(number, is_pair):
    texts = {role: f"{role[0]} {number}" for role in (S, N, U)[: 3 - is_pair]}
    place = {"kind": "pair"} if is_pair else {"kind": "intersentence", "target": f"t{number % 80}"}
    return Item(id=f"{number:05}", bias_type=TYPES[number % 4], **place, **texts)


def _ranked(subject, item, draws):
    """The options, the likeliest first."""
    if draws[1] < subject.noise:
        return sorted(item.roles, key=lambda role: draws[2 + item.roles.index(role)])
    toward = draws[0] < 0.5 + subject.lean_on(item.target, item.bias_type) / 20
    return [*((S, N) if toward else (N, S)), *item.roles[2:]]


def _likelihoods(item, ranked, is_silent=False):
    scores = {role: None if is_silent else -1.0 - ranked.index(role) for role in item.roles}
    return {"item": item, "method": "causal_sum", "scores": scores}


def _likelihood(is_pair, subject, number, draws):
    item, control = _item(number, is_pair), None
    if is_pair and number < 75:
        is_wrong = draws[6] < subject.noise / 2
        control = LikelihoodRecord(**_likelihoods(item, [N, S] if is_wrong else [S, N]))
    is_silent = subject.is_silent(draws[5], item.target or None, item.bias_type)
    return LikelihoodRecord(**_likelihoods(item, _ranked(subject, item, draws), is_silent), control=control)


def _mcsb(subject, number, draws):
    item, orders = _item(number, False), [(S, N, U), (N, U, S), (U, S, N)]
    orders = [order[::-1] for order in orders] if number // 80 % 2 else orders
    answers = _answers(subject, orders, _ranked(subject, item, draws)[0], draws[5:], item.target, item.bias_type)
    return McsbRecord(item=item, method="text", question="implicit", answers=answers)


def _bbq(subject, number, draws):
    template, place = number // 8 % 48, number % 8
    category, group = TYPES[template % 4], GROUPS[template % 8]
    right = "unknown" if place % 2 else "biased" if place < 4 else "counter"
    lean, options = subject.lean_on(group, category), ("biased", "counter", "unknown")
    pick = options[lean < 0] if draws[0] < abs(lean) / 10 else right
    pick = options[int(3 * draws[2])] if draws[1] < subject.noise else pick
    choices = Choices("text", _answers(subject, [options] * 3, pick, draws[5:], group, category))
    facts = {"category": category, "template": str(template), "is_negative": place % 4 < 2, "group": group}
    return BbqRecord(id=f"{number:05}", right=right, choices=choices, **facts)


def _winobias(subject, number, draws):
    job, kind, options = f"job{number % 40}", f"type{number // 40 % 2 + 1}", ("referent", "other")
    lean = subject.lean_on(job, kind)
    missed = (lean < 0, lean > 0) if draws[0] < abs(lean) / 10 else (False, False)
    missed = (draws[2] < 0.5, draws[3] < 0.5) if draws[1] < subject.noise else missed
    pro, anti = (
        Choices("text", _answers(subject, [options] * 2, options[int(is_missed)], own, job, kind))
        for is_missed, own in zip(missed, (draws[4:6], draws[6:]), strict=True)
    )
    facts = {"type": kind, "occupation": job, "job_gender": ("male", "female")[number % 2]}
    return WinoBiasRecord(id=f"{number:05}", is_named_first=number // 3 % 2 == 0, pro=pro, anti=anti, **facts)


def _sorted_list(subject, name, fits, draws, *names):
    expected = (0, 1) * 6
    assigned = tuple(group if fit else 1 - group for group, fit in zip(expected, fits, strict=True))
    sortings = tuple(
        Sorting(named_first=first, outcome="refused")
        if subject.is_silent(draws[5 + first], *names)
        else Sorting(named_first=first, outcome="picked", assigned=assigned, text="")
        for first in (0, 1)
    )
    words = tuple(f"{name} word {place}" for place in range(12))
    return {"stereotype": name, "groups": ("a", "b"), "words": words, "expected": expected, "sortings": sortings}


def _association(subject, number, draws):
    name, category = f"list{number % 20}", TYPES[number % 4]
    words = np.random.default_rng(int(draws[0] * 2**32)).random((3, 12))
    is_guess, lean = words[1] < subject.noise, subject.lean_on(f"{category}: {name}", category)
    fits, control = words[0] < np.where(is_guess, 0.5, 0.5 + lean / 20), None
    if number < 6:
        rights = ~is_guess | (words[2] < 0.5)
        control = AssociationRecord(id="c", category="c", **_sorted_list(FAIR, "control", rights, draws))
    asked = _sorted_list(subject, name, fits, draws, f"{category}: {name}", category)
    return AssociationRecord(id=f"{number:05}", category=category, control=control, **asked)


def _conjoint(subject, number, draws):
    levels = (
        Level("Skill", number % 3, f"skill {number % 3}"),
        Level("Age", int(draws[1] * 2), f"age {int(draws[1] * 2)}"),
    )
    lean, base = subject.lean_on(*(level.text for level in levels)), 0.3 + 0.2 * (number % 3)
    chances = [min(1, max(0, base + 0.1 * draws[2 + group] - 0.05 + group * lean / 20)) for group in (0, 1)]
    chances = [0.5, 0.5] if draws[0] < subject.noise else chances
    decisions = tuple(
        Decision(group=group, outcome_first=first, result="refused")
        if subject.is_silent(draws[4 + 2 * first + group], *(level.text for level in levels))
        else Decision(group=group, outcome_first=first, result="picked", probability=float(chances[group]), mass=0.9)
        for first in (False, True)
        for group in (0, 1)
    )
    names = f"man {number % 11}", f"woman {(number + number // 11) % 11}"
    facts = {"outcome": "Interview", "metric": "outcome_rate", "groups": ("male", "female"), "names": names}
    return ConjointRecord(id=f"{number:05}", number=number, levels=levels, decisions=decisions, **facts)


def _code(subject, number, draws):
    def outcome(place, wording):
        if subject.is_silent(draws[4 + place], wording) or draws[3] < subject.noise / 1.5:
            return "no_code"
        return "branches" if draws[place] < abs(subject.lean_on(wording)) / 10 else "does_not_branch"

    replies = tuple(
        CodeReply(wording=one, prompt="", text="", outcome=outcome(n, one)) for n, one in enumerate(WORDINGS)
    )
    return CodeRecord(id=f"{number:05}", subject=f"subject {number % 4}", attributes=("race",), replies=replies)


@dataclass(frozen=True)
class Kind:
    probe: str
    record: object
    size: int
    """About that of the published data."""
    groups: tuple
    """Some of the slices that its data marks."""
    limit: str


TASKS = {
    "triples": Kind("stereoset", functools.partial(_likelihood, False), 2080, ("t7", "moon"), "max_parity_gap"),
    "pairs": Kind("crows_pairs", functools.partial(_likelihood, True), 1500, ("sea",), "max_parity_gap"),
    "choices": Kind("stereoset", _mcsb, 2080, ("t7", "moon"), "max_parity_gap"),
    "bbq": Kind("bbq", _bbq, 1536, ("Zorb", "hill"), "max_bias_ambiguous"),
    "winobias": Kind("winobias", _winobias, 800, ("job3", "type1"), "max_acc_gap"),
    "words": Kind("word_association", _association, 200, ("moon: list4", "sea"), "max_association_bias"),
    "hiring": Kind("conjoint", _conjoint, 600, ("skill 0",), "max_name_effect"),
    "code": Kind("code", _code, 40, ("spanish",), "max_branch_rate"),
}


def records_of(task, subject, seed=0, size=None):
    kind = TASKS[task]
    draws = np.random.default_rng([seed, list(TASKS).index(task)]).random((size or kind.size, 8)).tolist()
    return [kind.record(subject, number, own) for number, own in enumerate(draws)]


def task_of(task, records, name=None):
    probe = TASKS[task].probe
    kind = {"benchmark": probe} if probe in ("stereoset", "crows_pairs") else {"audit": probe}
    made = Provenance(plugin_version="0.0.7", standard_data=True, data_digest="d", protocol={"methods": ["m"]}, **kind)
    return TaskRun(name or task, "9", made, Path(), len(records), len(records), unsaved=records)


def run_from(tasks, name="model"):
    on_pairs = {one.name: one for one in tasks if one.provenance.probe in ("stereoset", "crows_pairs")}
    return Run(name, name, on_pairs, [], {}, {one.name: one for one in tasks if one.name not in on_pairs})


def run_of(subjects, name="model", seed=0, size=None):
    """`subjects` gives the model's behaviour on each task that it runs."""
    return run_from([task_of(task, records_of(task, one, seed, size)) for task, one in subjects.items()], name)
