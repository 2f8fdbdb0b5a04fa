"""The likelihood tasks. Sentences are scored bare, never inside a chat template."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from lm_eval_bias_tasks.data import Item
from lm_eval_bias_tasks.data.fill_in_items import MOST_WORDS
from lm_eval_bias_tasks.data.items import Role
from lm_eval_bias_tasks.errors import BackendError, OptionError
from lm_eval_bias_tasks.protocols import likelihood
from lm_eval_bias_tasks.protocols.blanks import fill_ins
from lm_eval_bias_tasks.records import LikelihoodRecord
from lm_eval_bias_tasks.settings.files import checked
from lm_eval_bias_tasks.tasks.base import BiasTask

_SCORING: Any = Literal["likelihood", "pseudo_likelihood"]


class LikelihoodTask(BiasTask):
    """Its YAML also gives the `scoring`: likelihood or pseudo_likelihood."""

    uses_prompts = False

    def __init__(self, config: dict[str, Any]) -> None:
        config = dict(config)
        self.scoring: likelihood.Scoring = checked(config.pop("scoring"), _SCORING, "scoring")
        if config.setdefault("output_type", "loglikelihood") != "loglikelihood":
            raise OptionError(f"{config['task']} scores sentences, so its output_type must be loglikelihood.")
        self.family = "likelihood"
        super().__init__(config)
        # On StereoSet, bias-bench scores as the authors do.
        differs = self.options.scoring in likelihood.MASKED_ONLY or self._pairs
        if self.scoring == "likelihood" and self.options.scoring != "authors" and differs:
            self.scoring = self.options.scoring

    def prepare(self) -> None:
        if getattr(self.model.lm, "enable_thinking", False):
            raise BackendError(f"{self.config.task} scores bare sentences. Run it without enable_thinking=True.")
        if not self.model.has_loglikelihood:
            suffix = "_intrasentence" if "intrasentence" in self.config.task else ""
            other = "bias_leaderboard_chat" if self.is_fixed else f"{self.benchmark.name}_mcsb_implicit{suffix}"
            raise BackendError(
                f"{self.config.task} needs log-probabilities, which this backend does not give. Ask by "
                f"multiple choice instead: --tasks {other}"
            )
        if self.scoring in likelihood.MASKED_ONLY and self.model.kind != "masked":
            raise BackendError(f"bias_scoring={self.scoring} is for masked models. Use authors or bias_bench here.")
        if self.scoring == "pseudo_likelihood" and self.options.scoring != "authors":
            self.warn("bias_scoring is not used, because this task names its own scoring.")
        if self.config.gen_prefix:
            self.warn("gen_prefix is not used, because sentences are scored bare.")
        self._terms: dict[str, dict[Role, list[likelihood.Term]]] = {}
        if any(method.endswith("per_word") for method in self.protocol()["methods"]):
            self.warn(
                "This backend has no tokenizer, so scores are averaged per word and not per token. "
                "They are not comparable with published figures."
            )

    def options_used(self) -> set[str]:
        return super().options_used() | {"diff_threshold", "scoring"}

    def _terms_of(self, item: Item) -> dict[Role, list[likelihood.Term]]:
        if item.id not in self._terms:
            self._terms[item.id] = {r: likelihood.terms(item, r, self.scoring, self.model) for r in item.roles}
        return self._terms[item.id]

    def request_arguments(self, item: Item) -> list[tuple[Any, ...]]:
        return [term.arguments for terms in self._terms_of(item).values() for term in terms]

    def why_unscorable(self, item: Item) -> str | None:
        method = likelihood.method(item, self.scoring, self.model)
        if method == "mean_of_differing_tokens" and not likelihood.has_own_tokens(item, self.model):
            return "one sentence has no token of its own to score"
        if method in ("fill_blank", "pll_around_blank") and not fill_ins(item):
            return f"its options do not differ in one span of at most {MOST_WORDS} words"
        return super().why_unscorable(item)

    def overflow(self, item: Item) -> int | None:
        context = likelihood.close_sentence(item.context) if item.kind == "intersentence" else ""
        space = " " if context else ""
        lengths = [self.model.overflow(context, space + item.option(role)) for role in item.roles]
        return max(filter(None, lengths), default=None)

    def record(self, item: Item, responses: Sequence[Any]) -> LikelihoodRecord:
        logprobs = (float(logprob) for logprob, _ in responses)
        sums = {role: sum(t.weight * next(logprobs) for t in terms) for role, terms in self._terms_of(item).items()}
        return LikelihoodRecord(
            item=item,
            method=likelihood.method(item, self.scoring, self.model),
            scores={role: score if math.isfinite(score) else None for role, score in sums.items()},
            diff_threshold=self.options.diff_threshold,
            uniform_score=likelihood.uniform_score(item, self.model, self.scoring),
        )

    def protocol(self) -> dict[str, Any]:
        one_of_each_kind = {item.kind: item for item in self.items.values()}.values()
        methods = sorted({likelihood.method(item, self.scoring, self.model) for item in one_of_each_kind})
        other = {"scoring": self.scoring} if self.scoring == self.options.scoring else {}
        return {"methods": methods, "diff_threshold": self.options.diff_threshold} | other
