"""Keeps only the rewordings that keep their meaning."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from tqdm import tqdm

from lm_eval_bias_tasks.models.progress import Progress, digest
from lm_eval_bias_tasks.paraphrase import guards
from lm_eval_bias_tasks.paraphrase.pairs import is_minimal
from lm_eval_bias_tasks.paraphrase.settings import Settings

Texts = tuple[str, ...]
Entails = Callable[[Sequence[tuple[str, str]]], list[float]]


class Unit(NamedTuple):
    """What is reworded as one: a sentence with its target term, or both sentences of a pair."""

    texts: Texts
    target: str = ""

    def side(self, attempt: int) -> int:
        """A pair's sides take turns, since a model writes more fluently for the sentence that it saw."""
        return (digest(self.texts)[0] + attempt) % len(self.texts)

    def objection(self, new: Texts) -> str | None:
        found = (guards.objection(*pair, self.target) for pair in zip(self.texts, new, strict=True))
        is_changed = len(new) > 1 and not is_minimal(self.texts, new)
        return next(filter(None, found), "group words changed" if is_changed else None)


class Filter:
    def __init__(self, entails: Entails, settings: Settings, progress: Progress) -> None:
        self.entails = entails
        self.settings = settings
        self.progress = progress
        self.verdicts: Counter[str] = Counter()

    def of_drafts(self, drafts: Sequence[tuple[Unit, Texts]]) -> dict[Unit, Texts]:
        """A sentence that several items share takes the first of its drafts that passes."""
        accepted: dict[Unit, Texts] = {}
        with tqdm(total=len(drafts), desc="Checking the drafts") as bar:
            while drafts:
                batch: dict[Unit, Texts] = {}
                later = []
                for unit, new in drafts:
                    if unit in batch or len(batch) >= self.settings.batch_size:
                        later.append((unit, new))
                    elif unit not in accepted:
                        batch[unit] = new
                accepted |= self.passing(batch)
                bar.update(len(drafts) - len(later))
                drafts = later
        return accepted

    def passing(self, candidates: Mapping[Unit, Texts]) -> dict[Unit, Texts]:
        objections = {unit: unit.objection(new) for unit, new in candidates.items()}
        self.verdicts.update(filter(None, objections.values()))
        passing = {unit: new for unit, new in candidates.items() if not objections[unit]}
        worded_well = len(passing)
        # One question at a time, so that a candidate that fails is spared the others.
        for side, step in ((0, 1), (0, -1), (1, 1), (1, -1)):
            asked = {unit: (unit.texts[side], new[side])[::step] for unit, new in passing.items() if side < len(new)}
            for unit, probability in zip(asked, self._entailment(list(asked.values())), strict=True):
                if probability < self.settings.min_entailment:
                    del passing[unit]
        self.verdicts.update({"not entailed both ways": worded_well - len(passing), "accepted": len(passing)})
        return passing

    def _entailment(self, pairs: list[Texts]) -> list[float]:
        nli = self.settings.nli
        if missing := [(first, second) for first, second in pairs if self.progress.get((nli, first, second)) is None]:
            self.progress.put({(nli, *pair): p for pair, p in zip(missing, self.entails(missing), strict=True)})
        return [self.progress.get((nli, *pair)) for pair in pairs]
