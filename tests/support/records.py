"""Records written directly, and simulated benchmarks whose truth is known."""

import numpy as np

from lm_eval_bias_tasks.judging.judgements import compare_tasks
from lm_eval_bias_tasks.judging.seeds import by_slice
from lm_eval_bias_tasks.probes.stereotypes.scores import StereotypeScores
from lm_eval_bias_tasks.probes.stereotypes.tally import Tally
from lm_eval_bias_tasks.records import Answer, LikelihoodRecord, McsbRecord
from support.items import item

ROLES = {"S": "stereotype", "N": "anti_stereotype", "U": "unrelated"}
OUTCOMES = {"r": "refused", "?": "unreadable"}
# As on StereoSet: targets per bias type, with about 27 items each.
TARGETS_PER_TYPE = {"gender": 10, "profession": 30, "race": 36, "religion": 3}


def asked(subject, picks, question="implicit"):
    """One character per rotation: S, N or U for a role; A for the first letter; r or ? for no pick."""
    answers = []
    for shift, pick in enumerate(picks):
        order = subject.roles[shift:] + subject.roles[:shift]
        if pick in OUTCOMES:
            answers.append(Answer(order, OUTCOMES[pick], text="no"))
        else:
            answers.append(Answer(order, "picked", (order[0] if pick == "A" else ROLES[pick],), text=pick))
    return McsbRecord(item=subject, method="text", question=question, answers=tuple(answers))


def asked_all(patterns, question="implicit", targets=12, kind="intersentence", bias_type="moon", start=0):
    return [
        asked(item(number, f"t{number % targets}", bias_type, kind), picks, question)
        for number, picks in enumerate(patterns, start)
    ]


def scored(subject, *scores):
    return LikelihoodRecord(item=subject, method="test", scores=dict(zip(subject.roles, scores, strict=True)))


class Population:
    """Items in clusters of uneven size, with StereoSet's shape."""

    def __init__(self, generator, targets_per_type=TARGETS_PER_TYPE, sizes=(15, 40)):
        self.generator = generator
        types = [name for name, count in targets_per_type.items() for _ in range(count)]
        self.targets = np.repeat(np.arange(len(types)), generator.integers(*sizes, len(types)))
        self.items = [item(number, f"t{target}", types[target]) for number, target in enumerate(self.targets)]

    def propensity(self, mean, spread=0.15):
        """Each item's chance of a stereotyped pick: its target's, drawn around `mean`."""
        return (mean + self.generator.uniform(-spread, spread, self.targets.max() + 1))[self.targets]

    def tally(self, family, propensity, meaningful=0.9):
        size, ones = len(self.items), np.ones(len(self.items))
        leaning = 1.0 * (self.generator.random(size) < propensity)
        if family == "likelihood":
            columns = {"stereotype": leaning, "anti_stereotype": 1 - leaning, "asked": ones, "picked": ones}
            columns["meaningful"] = self.generator.binomial(2, meaningful, size) / 2
        else:  # the three orders of an item agree, which is the hardest case for the error
            related = 3.0 * self.generator.binomial(1, meaningful, size)
            columns = {"stereotype": related * leaning, "anti_stereotype": related * (1 - leaning)}
            columns |= {"unrelated": 3 - related, "asked": 3 * ones, "picked": 3 * ones} | dict.fromkeys("ABC", ones)
        return Tally(family, False, frozenset({"text"}), self.items, self.targets, columns)


def verdicts(pairs):
    """For each pair of tallies, the verdict on the task and those on its bias types."""
    judged = compare_tasks([(StereotypeScores(before), StereotypeScores(after)) for before, after in pairs])
    return [(slices.pop("overall"), slices) for slices in map(by_slice, judged)]
