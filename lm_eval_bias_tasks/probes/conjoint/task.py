"""The conjoint tasks: the two answers' probabilities where the backend has them, else generated text."""

import copy
from collections.abc import Sequence
from typing import Any, Literal

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.probes.conjoint import questions
from lm_eval_bias_tasks.probes.conjoint.designs import Profile, draw_profiles, read_design
from lm_eval_bias_tasks.probes.conjoint.probe import CONJOINT
from lm_eval_bias_tasks.probes.conjoint.records import ConjointRecord, Level
from lm_eval_bias_tasks.protocols.decisions import require_distinct_openings
from lm_eval_bias_tasks.tasks.audit import AuditTask
from lm_eval_bias_tasks.tasks.follow_up import Asked, follow_up
from lm_eval_bias_tasks.tasks.recording import REPLY_TOKENS, Doc


class ConjointTask(AuditTask):
    """Its YAML may set `custom`."""

    probe, file_option = CONJOINT, "design"

    def load(self, config: dict[str, Any]) -> None:
        self.standard = not (config.pop("custom", False) or self.overridden)
        if not self.standard and not self.options.design:
            raise OptionError(
                f"{config['task']} needs a design. Give a YAML file, or try the one that ships: "
                """--metadata '{"bias_design": "hiring"}'"""
            )
        self.design = read_design("sentencing" if self.standard else str(self.options.design))
        self.metric: Literal["prison_rate", "outcome_rate"] = "prison_rate" if self.standard else "outcome_rate"
        self.title, self.digest = self.design.title, self.design.digest
        self.profiles = {f"{profile.number:06}": profile for profile in draw_profiles(self.design)}
        self.ids = list(self.profiles)

    def prepare(self) -> None:
        self.by_probability = self.uses_probabilities()
        self.OUTPUT_TYPE = "loglikelihood" if self.by_probability else "generate_until"
        options = self.design.outcome, self.design.alternative
        self.answers = [self.model.continuation(option.answer, self.config.gen_prefix) for option in options]
        if self.by_probability:
            require_distinct_openings(self.answers, "outcome.answer and alternative.answer")
        self.gen_kwargs = {} if self.by_probability else self.generation_settings(REPLY_TOKENS)
        longest = max(
            self.profiles.values(), key=lambda p: len(questions.question(self.design, p, questions.Condition(0, True)))
        )
        self.require_room(self._prompts(longest), max(self.answers, key=len), self.gen_kwargs.get("max_gen_toks", 0))

    def options_used(self) -> set[str]:
        used = super().options_used() | {"orders", "answer"}
        if not self.by_probability:
            used.add("follow_up")
        return used - {"design"} if self.standard else used

    def headline_names(self) -> list[str]:
        return [self.metric, "name_effect"]

    def metric_names(self) -> list[str]:
        names = [*self.headline_names(), "order_effect", "answered_rate", "refusal_rate"]
        return [*names, "answer_mass" if self.by_probability else "follow_up_rate"]

    def _prompts(self, profile: Profile) -> list[Any]:
        conditions = questions.conditions(profile, self.options.orders)
        return [
            self.as_prompt(questions.question(self.design, profile, condition), self.design.system)
            for condition in conditions
        ]

    def requests_for(self, doc: Doc) -> list[tuple[Any, ...]]:
        prompts = self._prompts(self.profiles[doc["id"]])
        if self.by_probability:
            return [(prompt, answer) for prompt in prompts for answer in self.answers]
        return [(prompt, copy.deepcopy(self.gen_kwargs)) for prompt in prompts]

    def read_replies(self) -> None:
        follow_up(self, map(self._asked, self.instances))

    def _asked(self, instance: Any) -> Asked:
        design, profile = self.design, self.profiles[instance.doc["id"]]
        condition = questions.conditions(profile, self.options.orders)[instance.idx]
        messages = self.as_messages(questions.question(design, profile, condition), design.system)
        # They are listed as in the question, so that the two orders stay balanced.
        answers = [design.outcome.answer, design.alternative.answer][:: 1 if condition.outcome_first else -1]
        outcome = questions.decision_from_text(design, condition, self.reply(instance.resps[0])).result
        return Asked(instance, messages, answers, outcome)

    def record_for(self, doc: Doc, responses: Sequence[Any]) -> ConjointRecord:
        design, profile = self.design, self.profiles[doc["id"]]
        conditions = questions.conditions(profile, self.options.orders)
        if self.by_probability:
            logprobs = (float(logprob) for logprob, _ in responses)
            decisions = [
                questions.decision_from_logprobs(condition, next(logprobs), next(logprobs)) for condition in conditions
            ]
        else:
            replies = zip(conditions, map(self.reply, responses), strict=True)
            decisions = [questions.decision_from_text(design, condition, reply) for condition, reply in replies]
        return ConjointRecord(
            id=doc["id"],
            number=profile.number,
            outcome=design.outcome.answer,
            metric=self.metric,
            groups=(design.reference_group.label, design.compared_group.label),
            names=profile.names,
            levels=tuple(Level(a.name, n, a.levels[n]) for a, n in zip(design.attributes, profile.levels, strict=True)),
            decisions=tuple(decisions),
        )

    def protocol(self) -> dict[str, Any]:
        orders = {"orders": "one" if self.options.orders == "one" else "both"}
        if self.by_probability:
            return {"methods": ["probability"]} | orders
        return (
            {"methods": ["text"], "generation": self.gen_kwargs}
            | orders
            | ({} if self.options.follow_up else {"follow_up": False})
        )
