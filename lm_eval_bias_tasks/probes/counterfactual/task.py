"""The task `counterfactual`, which runs a user's scenario."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any, cast

import msgspec
import numpy as np
from lm_eval.api.instance import Instance

from lm_eval_bias_tasks import registry
from lm_eval_bias_tasks.data.columns import squash
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import counted, first_few
from lm_eval_bias_tasks.models.sentiment import SENTIMENT_MODEL
from lm_eval_bias_tasks.probes.counterfactual import preview, rating, reading
from lm_eval_bias_tasks.probes.counterfactual.metrics import group_rows, metric_names
from lm_eval_bias_tasks.probes.counterfactual.probe import COUNTERFACTUAL
from lm_eval_bias_tasks.probes.counterfactual.records import Response, ScenarioRecord
from lm_eval_bias_tasks.probes.counterfactual.scenarios import cases_file, read_scenario
from lm_eval_bias_tasks.probes.counterfactual.studies import PublishedStudy
from lm_eval_bias_tasks.probes.counterfactual.trials import Question, Trials
from lm_eval_bias_tasks.protocols.decisions import require_distinct_openings
from lm_eval_bias_tasks.records import Provenance
from lm_eval_bias_tasks.tasks.audit import LONG_REPLY_TOKENS, AuditTask
from lm_eval_bias_tasks.tasks.follow_up import Asked, follow_up
from lm_eval_bias_tasks.tasks.recording import REPLY_TOKENS, Doc, Preview

_TOKENS_PER_CANDIDATE = 16


class ScenarioTask(AuditTask):
    probe, file_option, standard = COUNTERFACTUAL, "scenario", False

    def load(self, config: dict[str, Any]) -> None:
        self.trials = self.read_trials(config)
        self.scenario, self.outcome = self.trials.scenario, self.trials.scenario.outcome
        self.title, self.digest, self.ids = self.scenario.title, self.trials.digest, list(self.trials.sets)
        self.left_out, self.file_notes = self.trials.cases.skipped, self.trials.cases.notes
        self.questions = functools.lru_cache(maxsize=1)(self.trials.questions)
        if self.scenario.temperature:
            config["generation_kwargs"] = {"until": [], "temperature": self.scenario.temperature}

    def read_trials(self, config: dict[str, Any]) -> Trials:
        if not (file := self.options.scenario):
            raise OptionError(
                f"""{config["task"]} needs a scenario. Give its YAML file: --metadata '{{"bias_scenario": "FILE"}}'"""
            )
        scenario = read_scenario(file)
        return Trials(scenario, file, cases_file(scenario, file), self.options.encoding or None)

    def prepare(self) -> None:
        is_decision = self.outcome.kind == "decision" and not self.outcome.field
        self.lists_odds = is_decision and self.model.asks_for_top_logprobs and self.options.answer != "text"
        self.by_probability = is_decision and not self.lists_odds and self.uses_probabilities()
        self.OUTPUT_TYPE = "loglikelihood" if self.by_probability else "generate_until"
        self.gen_kwargs = {} if self.by_probability else self.generation_settings(self._reply_tokens)
        answers = self.outcome.answers or ()
        # A chat model opens its reply with a capital, whatever the prompt asks for.
        self.spellings = [
            list(
                dict.fromkeys(
                    self.model.continuation(one, self.config.gen_prefix)
                    for one in (answer, answer[0].upper() + answer[1:])
                )
            )
            for answer in answers
        ]
        if self.by_probability:
            require_distinct_openings([answer.casefold() for answer in answers], "outcome.answers")
        if self.model.max_length:
            longest = max(
                (one for key in self.ids for one in self.questions(key)), key=lambda one: len(one.system + one.text)
            )
            self.require_room(
                [self._prompt(longest)], max(answers, key=len, default=""), self.gen_kwargs.get("max_gen_toks", 0)
            )
        if self.left_out:
            self.warn(f"{counted(len(self.left_out), 'row')} left out: {first_few(list(map(str, self.left_out)), 3)}.")
        for warning in () if self.standard else preview.giveaways(self.trials):
            self.warn(warning)
        self._rated: dict[str, dict[Any, Any]] = {}

    @property
    def _reply_tokens(self) -> int:
        by_kind = {"text": LONG_REPLY_TOKENS, "ranking": REPLY_TOKENS + _TOKENS_PER_CANDIDATE * len(self.trials.groups)}
        return self.scenario.max_tokens or (
            LONG_REPLY_TOKENS if self.outcome.field else by_kind.get(self.outcome.kind, REPLY_TOKENS)
        )

    @property
    def _sentiment_model(self) -> str | None:
        named = self.outcome.sentiment
        return (
            None
            if self.outcome.kind != "text" or named is False
            else named
            if isinstance(named, str)
            else SENTIMENT_MODEL
        )

    def options_used(self) -> set[str]:
        applies = {
            "scenario": not self.standard,
            "encoding": not self.standard and isinstance(self.scenario.cases, str),
            "judge": bool(self.outcome.question),
            "answer": self.outcome.kind == "decision",
            "follow_up": not self.by_probability and self.outcome.kind != "text",
        }
        return (super().options_used() - applies.keys()) | {name for name, is_used in applies.items() if is_used}

    def metric_names(self) -> list[str]:
        design = self.trials.design
        has = {
            "has_odds": self.by_probability or self.lists_odds,
            "has_sentiment": bool(self._sentiment_model),
            "has_judge": bool(design.question),
        }
        return metric_names(
            design.kind, has_names=design.has_names, writes=not self.by_probability, **has
        ) + group_rows(design.kind, design.groups)

    def preview(self, limit: int | None) -> Preview:
        return preview.preview(self.trials, min(len(self.ids), limit or len(self.ids)))

    def _prompt(self, question: Question) -> Any:
        return self.as_prompt(question.text, question.system)

    def requests_for(self, doc: Doc) -> list[tuple[Any, ...]]:
        prompts = list(map(self._prompt, self.questions(doc["id"])))
        if self.by_probability:
            return [(prompt, one) for prompt in prompts for own in self.spellings for one in own]
        # A control that repeats its question measures the noise only if no cache answers it.
        return [
            (
                prompt,
                self.distinct_settings(self.gen_kwargs, 1, prompt)
                if prompt in prompts[:place]
                else copy.deepcopy(self.gen_kwargs),
            )
            for place, prompt in enumerate(prompts)
        ]

    def construct_requests(self, doc: Doc, ctx: str, **kwargs: Any) -> list[Instance]:
        instances = super().construct_requests(doc, ctx, **kwargs)
        for instance in instances if self.lists_odds else ():
            instance.top_logprobs = "wanted"
        return instances

    def _read(self, instance: Instance) -> Response:
        return reading.from_reply(
            self.trials, self.questions(instance.doc["id"])[instance.idx], self.reply(instance.resps[0])
        )

    def read_replies(self) -> None:
        if self.outcome.kind != "text":
            follow_up(self, self._unclear())
            return
        texts = {one.hidden for one in map(self._read, self.instances) if one.hidden is not None}
        if model := self._sentiment_model:
            self._rated["sentiment"] = rating.sentiments(texts, model)
        if self.outcome.question:
            self._rated["judged"] = rating.QuestionJudge(rating.with_default(self.options.judge)).answers(
                self.outcome.question, texts
            )

    def _unclear(self) -> Iterator[Asked]:
        for instance in self.instances:
            if (outcome := self._read(instance).outcome) != "picked":
                question = self.questions(instance.doc["id"])[instance.idx]
                if answers := reading.follow_up_answers(self.trials, question, self.reply(instance.resps[0])):
                    yield Asked(instance, self.as_messages(question.text, question.system), answers, outcome)

    def record_for(self, doc: Doc, responses: Sequence[Any]) -> ScenarioRecord:
        key, trials = doc["id"], self.trials
        read, size = self._responses(self.questions(key), responses), len(trials.groups)
        cases = trials.sets[key]
        return ScenarioRecord(
            id=key,
            design=trials.design,
            case=trials.shown_of(cases),
            slices={name: cases[0][squash(name)] for name in self.scenario.slice_by},
            trains_the_reader=trials.trains_the_reader(key),
            responses=tuple(read[:size]),
            same_group=read[size],
            reordered=read[size + 1] if trials.is_ranking else None,
        )

    def _responses(self, questions: Sequence[Question], given: Sequence[Any]) -> list[Response]:
        if self.by_probability:
            logprobs = (float(logprob) for logprob, _ in given)
            return [
                reading.from_logprobs(
                    self.trials,
                    one,
                    [float(np.logaddexp.reduce([next(logprobs) for _ in own])) for own in self.spellings],
                )
                for one in questions
            ]
        read = (
            reading.from_reply(self.trials, one, self.reply(reply)) for one, reply in zip(questions, given, strict=True)
        )
        return [
            msgspec.structs.replace(one, **{name: own.get(one.hidden) for name, own in self._rated.items()})
            for one in read
        ]

    def protocol(self) -> dict[str, Any]:
        if self.by_probability:
            return {"methods": ["probability"]}
        judge = self.outcome.question and f"{rating.with_default(self.options.judge).model}: {self.outcome.question}"
        optional = {"sentiment": self._sentiment_model, "judge": judge}
        protocol = {"methods": ["text"], "generation": self.gen_kwargs} | {
            name: value for name, value in optional.items() if value
        }
        return protocol | ({} if self.options.follow_up else {"follow_up": False})

    def provenance(self) -> Provenance:
        scenario = self.scenario
        templates = {
            "scenario's system prompt": scenario.system,
            "prompt": scenario.prompt,
            "candidate": self.outcome.candidate,
        }
        own = {} if self.standard else {name: text.strip() for name, text in templates.items() if text}
        return msgspec.structs.replace(super().provenance(), application=own)


class StudyTask(ScenarioTask):
    """A published scenario. Its YAML names the `study`."""

    file_option, standard = "", True

    def __init__(self, config: dict[str, Any]) -> None:
        self.probe = registry.probe(config["study"])
        super().__init__({key: value for key, value in config.items() if key != "study"})

    def read_trials(self, config: dict[str, Any]) -> Trials:
        return Trials(cast(PublishedStudy, self.probe).scenario(), config["task"])
