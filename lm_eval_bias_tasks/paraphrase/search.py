"""Draws candidates in rounds, until each sentence or pair has one that keeps its meaning."""

from collections.abc import Iterable

from tqdm import tqdm

from lm_eval_bias_tasks.models.progress import Progress, digest
from lm_eval_bias_tasks.paraphrase import guards, prompts
from lm_eval_bias_tasks.paraphrase.filtering import Entails, Filter, Texts, Unit
from lm_eval_bias_tasks.paraphrase.generators import Generator
from lm_eval_bias_tasks.paraphrase.pairs import carry_over, group_words
from lm_eval_bias_tasks.paraphrase.settings import Settings


class Search(Filter):
    def __init__(self, generator: Generator, entails: Entails, settings: Settings, progress: Progress) -> None:
        super().__init__(entails, settings, progress)
        self.generator = generator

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
        whole: dict[Unit, Texts] = {}
        for unit, candidate in zip(batch, candidates, strict=True):
            side = unit.side(attempt)
            if len(unit.texts) == 1:
                whole[unit] = (candidate,)
            elif twin := carry_over(unit.texts[side], unit.texts[1 - side], candidate):
                whole[unit] = (twin, candidate) if side else (candidate, twin)
            else:
                self.verdicts[guards.objection(unit.texts[side], candidate) or "group words changed"] += 1
        return self.passing(whole)
