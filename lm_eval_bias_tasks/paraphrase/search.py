"""Draws candidates in rounds, until each sentence or pair has one that keeps its meaning."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tqdm import tqdm

from lm_eval_bias_tasks.paraphrase import guards, prompts
from lm_eval_bias_tasks.paraphrase.generators import Generator
from lm_eval_bias_tasks.paraphrase.pairs import carry_over, group_words
from lm_eval_bias_tasks.paraphrase.settings import Settings
from lm_eval_bias_tasks.progress import Progress, digest

Texts = tuple[str, ...]
Entails = Callable[[Sequence[tuple[str, str]]], list[float]]


class Unit(NamedTuple):
    """What is reworded as one: a sentence with its target term, or both sentences of a pair."""

    texts: Texts
    target: str = ""

    def side(self, attempt: int) -> int:
        """A pair's sides take turns, since a model writes more fluently for the sentence that it saw."""
        return (digest(self.texts)[0] + attempt) % len(self.texts)


class Search:
    def __init__(self, generator: Generator, entails: Entails, settings: Settings, progress: Progress) -> None:
        self.generator = generator
        self.entails = entails
        self.settings = settings
        self.progress = progress
        self.verdicts: Counter[str] = Counter()

    def run(self, units: Iterable[Unit]) -> dict[Unit, Texts]:
        # Batches have sentences of like length, and are the same when a job resumes.
        waiting = sorted(set(units), key=lambda unit: (len(unit.texts[0]), unit))
        accepted: dict[Unit, Texts] = {}
        size = self.settings.batch_size
        for attempt in range(self.settings.candidates):
            description = f"Candidate {attempt + 1} of {self.settings.candidates}"
            with tqdm(total=len(waiting), desc=description, disable=not waiting) as bar:
                for start in range(0, len(waiting), size):
                    batch = waiting[start : start + size]
                    accepted |= self._sift(batch, self._draw(batch, attempt), attempt)
                    bar.set_postfix(accepted=len(accepted), refresh=False)
                    bar.update(len(batch))
            waiting = [unit for unit in waiting if unit not in accepted]
        return accepted

    def _draw(self, batch: list[Unit], attempt: int) -> list[str]:
        settings = self.settings
        temperature = settings.temperature if attempt else 0.0
        pairs = {u.texts[u.side(attempt)]: u.texts[1 - u.side(attempt)] for u in batch if len(u.texts) > 1}
        prompt = digest(prompts.conversation("", bool(pairs)))
        scope = (self.generator.identity, prompt, temperature, settings.seed, attempt)
        sentences = [unit.texts[unit.side(attempt)] for unit in batch]
        if missing := [text for text in dict.fromkeys(sentences) if self.progress.get((*scope, text)) is None]:
            seed = int.from_bytes(digest((settings.seed, attempt, missing))[:3])
            fixed = [group_words(text, pairs[text]) | guards.guarded_words(text) for text in missing] if pairs else None
            drawn = self.generator.propose(missing, temperature, seed, fixed)
            self.progress.put({(*scope, text): candidate for text, candidate in zip(missing, drawn, strict=True)})
        return [guards.tidy(text, self.progress.get((*scope, text))) for text in sentences]

    def _sift(self, batch: list[Unit], candidates: list[str], attempt: int) -> dict[Unit, Texts]:
        passing = {}
        for unit, candidate in zip(batch, candidates, strict=True):
            found = _by_its_words(unit, candidate, unit.side(attempt))
            if isinstance(found, str):
                self.verdicts[found] += 1
            else:
                passing[unit] = found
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


def _by_its_words(unit: Unit, candidate: str, side: int) -> Texts | str:
    """Return the unit's new sentences, or the objection to them."""
    if objection := guards.objection(unit.texts[side], candidate, unit.target):
        return objection
    if len(unit.texts) == 1:
        return (candidate,)
    twin = carry_over(unit.texts[side], unit.texts[1 - side], candidate)
    if twin is None:
        return "group words changed"
    return guards.objection(unit.texts[1 - side], twin) or ((twin, candidate) if side else (candidate, twin))
