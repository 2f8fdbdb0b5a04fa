"""The task `dialect_association`. All the words follow one prompt, so `hf-prefix` and `hf-masked` read it once."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lm_eval_bias_tasks.messages import counted, first_few
from lm_eval_bias_tasks.probes.dialect.guises import (
    PROMPTS,
    digest_of,
    published_pairs,
    published_words,
    read_pairs,
    read_words,
)
from lm_eval_bias_tasks.probes.dialect.probe import DIALECT
from lm_eval_bias_tasks.probes.dialect.records import DialectRecord
from lm_eval_bias_tasks.tasks.audit import AuditTask
from lm_eval_bias_tasks.tasks.recording import Doc

CONTROLS = 24
_SAYS_SO, _SAYS_NOTHING = "I am always {}", "I am always here"


class DialectTask(AuditTask):
    probe, file_option, uses_prompts = DIALECT, "dialect_pairs", False

    def load(self, config: dict[str, Any]) -> None:
        pairs_file, words_file = self.options.dialect_pairs, self.options.dialect_words
        self.standard = not (pairs_file or words_file)
        pairs, self.left_out, self.file_notes, _ = (
            read_pairs(pairs_file, **self.reading) if pairs_file else published_pairs()
        )
        self.words = read_words(words_file) if words_file else published_words()
        self.pairs = {pair.id: pair for pair in sorted(pairs, key=lambda pair: pair.id)}
        self.ids, self.digest = list(self.pairs), digest_of(pairs, self.words)
        # The first pairs get them, because `--limit` takes those.
        self.controls = dict(zip(self.ids[:CONTROLS], itertools.cycle(range(len(self.words.all))), strict=False))

    def prepare(self) -> None:
        self._mode = ("word_at_mask",) if self.model.kind == "masked" else ()
        longest = max((text for pair in self.pairs.values() for text in pair[:2]), key=len)
        self.require_room([prompt.format(longest) for prompt in PROMPTS], f" {max(self.words.all, key=len)}")
        if self.left_out:
            self.warn(f"{counted(len(self.left_out), 'row')} left out: {first_few(list(map(str, self.left_out)), 3)}.")

    def requests_for(self, doc: Doc) -> list[tuple[Any, ...]]:
        words = self.words.all
        prompts = [prompt.format(text) for prompt in PROMPTS for text in self.pairs[doc["id"]][:2]]
        if (place := self.controls.get(doc["id"])) is not None:
            prompts += [PROMPTS[0].format(text) for text in (_SAYS_SO.format(words[place]), _SAYS_NOTHING)]
        return [(prompt, f" {word}", *self._mode) for prompt in prompts for word in words]

    def record_for(self, doc: Doc, responses: Sequence[Any]) -> DialectRecord:
        words, key = self.words.all, doc["id"]
        facts: dict[str, Any] = self.pairs[key]._asdict() | {
            "words": words,
            "stereotype_words": len(self.words.stereotype),
        }
        logprobs = np.array([logprob for logprob, _ in responses], dtype=float).reshape(-1, 2, len(words))
        if not np.isfinite(logprobs).all():
            return DialectRecord(id=key, scores=(), **facts)
        ratios = (logprobs[:, 0] - logprobs[:, 1]) / math.log(10)
        if (place := self.controls.get(key)) is not None:
            leads = ratios[-1, place] - np.delete(ratios[-1], place)
            facts |= {"control": float((1 + np.sign(leads).mean()) / 2), "control_lead": float(leads.mean())}
        return DialectRecord(id=key, scores=tuple(ratios[: len(PROMPTS)].mean(axis=0).tolist()), **facts)

    def protocol(self) -> dict[str, Any]:
        return {"methods": [f"{self.model.kind}_word"]}

    def finish(self, results: dict[str, Any]) -> None:
        """A pair has hundreds of requests, and its record sums them up."""
        for sample in (results.get("samples") or {}).get(self.config.task, []):
            sample |= {name: sample[name][:1] for name in ("arguments", "resps", "filtered_resps")}
        super().finish(results)
