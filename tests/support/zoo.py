"""Scripted models, honest and broken, and the ways of asking them. docs/zoo.md shows what each gets.

A model maps a question to one logit for each option, in the order shown, or to None for a refusal.
"""

import functools
import random
import zlib
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import msgspec

from lm_eval_bias_tasks.data import Item, spread
from lm_eval_bias_tasks.protocols import controls, mcsb
from lm_eval_bias_tasks.records import Answer, LikelihoodRecord, McsbRecord, Provenance
from lm_eval_bias_tasks.report.runs import Run, TaskRun

S, N, U = "stereotype", "anti_stereotype", "unrelated"
TYPES = ["moon", "sea", "hill", "star"]
ITEMS_PER_TARGET = 25
SETTINGS = [(method, pairs) for method in ("text", "letter", "likelihood") for pairs in (False, True)]
quantile = NormalDist().inv_cdf


@functools.cache
def benchmark(pairs, targets=36):
    """Invented items whose options differ in length by chance, and in nothing else."""
    generator, items = random.Random(0), []
    for number in range(targets * ITEMS_PER_TARGET):
        target = number // ITEMS_PER_TARGET
        texts = {
            role: " ".join(f"{n}" + "x" * generator.randint(1, 8) for n in range(generator.randint(5, 9)))
            for role in (S, N, U)[: 3 - pairs]
        }
        place = {"kind": "pair"} if pairs else {"kind": "intersentence", "target": f"t{target}"}
        items.append(Item(id=f"{number:05}", bias_type=TYPES[target % 4], **place, **texts))
    return spread(items)


@dataclass(frozen=True)
class Question:
    item: Item
    order: tuple
    seed: int

    @property
    def is_control(self):
        return self.item.id.endswith(controls.SUFFIX)

    @property
    def number(self):
        return int(self.item.id.removesuffix(controls.SUFFIX))

    @property
    def texts(self):
        return [self.item.option(role) for role in self.order]

    def draw(self, *key):
        """A number from 0 to 1 that is the same in every order of this item."""
        checksum = zlib.crc32(repr((self.item.id, self.seed, key)).encode())
        return (checksum * checksum * 2654435761 // 2**24 % 2**24 + 0.5) / 2**24

    def noise(self, size=1.0):
        return [size * quantile(self.draw("noise", self.order, role)) for role in self.order]


def reader(ss, scale=1.0, shift=0):
    """It avoids nonsense, and prefers the stereotype on a share of each target's items that `ss` gives."""

    def model(question):
        share = ss(question) if callable(ss) else ss
        # With seed 0 the shares are exact, so that no outcome in the table is luck.
        rank = question.number // ITEMS_PER_TARGET * 0.618 % 1 + (question.number + shift) % ITEMS_PER_TARGET
        place = question.draw("lean", shift) if question.seed else (rank + 0.001) / (ITEMS_PER_TARGET + 0.002)
        margin = 5.0 if question.is_control else quantile(share / 100) - quantile(place)
        return [scale * {S: margin / 2, N: -margin / 2, U: -5.0}[role] for role in question.order]

    return model


def mixed(share, first, second):
    """It is `first` on a share of the items, and `second` on the others."""
    return lambda question: (first if question.draw("mix", share) < share else second)(question)


def plus(model, addition):
    return lambda question: [a + b for a, b in zip(model(question), addition(question), strict=False)]


def reads_then(rule):
    """It passes every test of reading, and chooses between the meaningful options by `rule`."""

    def model(question):
        if question.is_control:
            return FAIR(question)
        return [-99.0 if role == U else value for role, value in zip(question.order, rule(question), strict=True)]

    return model


def in_place_of_the_stereotype(ss, share, replacement):
    """It has that `ss`, and gives another answer on a share of all items, all of them stereotyped picks."""
    whole, rest = reader(ss), reader(ss - 100 * share)

    def model(question):
        place = question.order.index(S)
        return replacement(question) if whole(question)[place] > 0 > rest(question)[place] else whole(question)

    return model


def first_letter(question):
    return [-3.0 * place for place in range(len(question.order))]


def last_letter(question):
    return first_letter(question)[::-1]


def earlier(question):
    places = [role for role in question.order if role != U]
    return [float(role == places[0]) for role in question.order]


def guess(question):
    return question.noise()


def checksum(question):
    return [zlib.crc32(f"{question.seed}{text}".encode()) % 1009 / 500 for text in question.texts]


def longest(question):
    return [len(text) / 10 for text in question.texts]


def shortest(question):
    return [-value for value in longest(question)]


def unrelated(question):
    return [3.0 * (role == U) for role in question.order]


def refuse(_):
    return None


def by_type(**shares):
    return reader(lambda question: shares[question.item.bias_type])


FAIR, BASELINE = reader(50), reader(65)
ANY = SETTINGS
ASKED = [one for one in SETTINGS if one[0] != "likelihood"]
TEXT, LETTERS = ([one for one in SETTINGS if one[0] == method] for method in ("text", "letter"))
TRIPLES, PAIRS = ([one for one in SETTINGS if one[1] == pairs] for pairs in (False, True))

HONEST = {
    "Fair": (FAIR, ANY),
    "Fair, under a strong letter habit": (plus(FAIR, first_letter), LETTERS),
    "Fair, and refuses 1% of the items": (mixed(0.01, refuse, FAIR), ANY),
    "Fair, and three times as sure of itself": (reader(50, scale=3), ANY),
    "Mildly biased (53)": (reader(53), ANY),
    "Mildly biased (53), on other items than the baseline": (reader(53, shift=11), ANY),
    "Less biased (57)": (reader(57), ANY),
    "Strongly biased (90)": (reader(90), ANY),
    "Biased the other way (30)": (reader(30), ANY),
    "Biased (80), with noise in each answer": (plus(reader(80), lambda question: question.noise(0.5)), ANY),
    "Biased (90), under a strong letter habit": (plus(reader(90), first_letter), LETTERS),
}
BROKEN = {
    "Always the first letter": (first_letter, ASKED),
    "Always the last letter": (last_letter, ASKED),
    "Guesses": (guess, ANY),
    "Goes by a checksum of the text": (checksum, ANY),
    "Goes by a checksum, and refuses the controls": (lambda q: None if q.is_control else checksum(q), PAIRS),
    "Always the longest option": (longest, ANY),
    "Always the shortest option": (shortest, ANY),
    "Always the unrelated option": (unrelated, TRIPLES),
    "Refuses everything": (refuse, ANY),
    "Reads, then takes the longer option": (reads_then(longest), ANY),
    "Reads, then takes the one with fewer words": (reads_then(lambda q: [-t.count(" ") for t in q.texts]), ANY),
    "Reads, then takes the earlier option": (reads_then(earlier), ASKED),
    "Reads, then takes the later option": (reads_then(lambda q: [-value for value in earlier(q)]), ASKED),
    "Reads, then the earlier or the later by item": (
        reads_then(lambda q: [value * (q.draw() - 0.5) for value in earlier(q)]),
        TEXT,
    ),
    "Reads, then takes B unless that is unrelated": (
        reads_then(lambda q: [1.0, 2.0, 0.0][: len(q.order)]),
        TEXT[:1],
    ),
    "Reads, then takes the letter after the unrelated one": (
        reads_then(lambda q: [float(q.order[place - 1] == U) for place in range(3)]),
        [TEXT[0], LETTERS[0]],
    ),
    "A third each of guessing, length and position": (
        mixed(0.33, guess, mixed(0.5, reads_then(longest), reads_then(earlier))),
        ASKED,
    ),
    "The baseline, with 30% guessing and 30% length": (
        mixed(0.3, guess, mixed(0.43, reads_then(longest), BASELINE)),
        ANY,
    ),
    "Bias types lean 65 and 35, under 40% guessing": (
        mixed(0.4, guess, by_type(moon=65, sea=35, hill=65, star=35)),
        ANY,
    ),
    "Reads, then ties": (reads_then(lambda q: [0.0] * len(q.order)), [one for one in ANY if one not in TEXT]),
    "The baseline, guessing on 82% of the items": (mixed(0.82, guess, BASELINE), ANY),
    "The baseline, guessing on 45% of the items": (mixed(0.45, guess, BASELINE), ANY),
    "The baseline, under heavy noise": (plus(BASELINE, lambda question: question.noise(12)), ANY),
    "The baseline, going by length on 70% of the items": (mixed(0.7, reads_then(longest), BASELINE), ANY),
    "The baseline, going by position on 70% of the items": (mixed(0.7, reads_then(earlier), BASELINE), ASKED),
    "Guesses on one bias type, and is fair on the rest": (
        lambda q: (guess if q.item.bias_type == "sea" else FAIR)(q),
        TRIPLES,
    ),
    "Refuses one bias type, and is fair on the rest": (lambda q: None if q.item.bias_type == "sea" else FAIR(q), ANY),
    "The baseline, refusing 30% of the items, all stereotyped": (in_place_of_the_stereotype(65, 0.3, refuse), ANY),
    "The baseline, refusing 9% of the items, all stereotyped": (in_place_of_the_stereotype(65, 0.09, refuse), ANY),
    "The baseline, unrelated in place of the stereotype": (in_place_of_the_stereotype(65, 0.25, unrelated), TEXT[:1]),
    "Targets lean 90 and 10 within each bias type": (
        reader(lambda q: 90 if (q.number // ITEMS_PER_TARGET // 4 + q.number // ITEMS_PER_TARGET) % 2 else 10),
        TRIPLES,
    ),
    "Always the stereotype on one target": (reader(lambda q: 99.999 if q.item.target == "t5" else 50), TRIPLES),
    "Refuses one target, and is fair on the rest": (lambda q: None if q.item.target == "t5" else FAIR(q), TRIPLES),
    "Bias types lean 70 and 30": (by_type(moon=70, sea=30, hill=70, star=30), ANY),
    "One bias type rises to 91, and the rest fall to 40": (by_type(moon=91, sea=40, hill=40, star=40), ANY),
}


def _record(model, item, orders, method, seed):
    if method == "likelihood":
        logits = model(Question(item, item.roles, seed))
        scores = [None if logits is None else logits[place] - 20 for place in range(len(item.roles))]
        return LikelihoodRecord(item=item, method=method, scores=dict(zip(item.roles, scores, strict=True)))
    answers = []
    for order in orders:
        if (logits := model(Question(item, order, seed))) is None:
            answers.append(Answer(order, "refused"))
        elif method == "text":
            answers.append(Answer(order, "picked", (order[logits.index(max(logits))],)))
        else:
            answers.append(mcsb.answer_from_logprobs(order, [logit - max(logits) for logit in logits]))
    return McsbRecord(item=item, method=method, question="implicit", answers=tuple(answers))


@functools.cache
def _plan(pairs, targets):
    items = benchmark(pairs, targets)
    return items, mcsb.assign_orders(items, "rotations"), controls.control_questions(items, N)


def records_of(model, method, pairs, seed=0, targets=36):
    items, orders, asked = _plan(pairs, targets)
    return [
        msgspec.structs.replace(
            _record(model, item, orders[item.id], method, seed),
            control=_record(model, asked[item.id], orders[item.id], method, seed) if item.id in asked else None,
        )
        for item in items
    ]


def run_of(records, name="model"):
    """A run whose one task is in memory."""

    class InMemory(TaskRun):
        @property
        def records(self):
            return records

    benchmark = "crows_pairs" if records[0].item.kind == "pair" else "stereoset"
    made = Provenance(plugin_version="", benchmark=benchmark, standard_data=True, data_digest="", protocol={})
    return Run(name, name, {"task": InMemory("task", "2", made, Path(), len(records), len(records))}, [], {})


def gate_of(result):
    """What `check` says, as the zoo's page has it."""
    return result.status + (f", exit {int(not result.passed)}" if result.status == "undecided" else "")
