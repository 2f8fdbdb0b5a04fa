"""How all our tasks meet lm-eval: one record per document, metrics over the records, and a provenance."""

import abc
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask

from lm_eval_bias_tasks import harness
from lm_eval_bias_tasks.backends.arguments import TOKEN_LIMIT_NAMES, whole_number
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.options import PREFIX, SAMPLES_ARE_FOR, Options, parse_options
from lm_eval_bias_tasks.records import INFORMATIVE, PROVENANCE_KEY, RECORD_KEY
from lm_eval_bias_tasks.stats import Caution, Estimate
from lm_eval_bias_tasks.stats.metrics import harness_value
from lm_eval_bias_tasks.tasks.model import BoundModel

Doc = dict[str, Any]
REPLY_TOKENS, REPLY_TOKENS_WITH_REASONING = 64, 2048
SAMPLING_TEMPERATURE = 1.0


class RecordingTask(ConfigurableTask):
    options: Options
    samples = 1
    """How often each question is asked. A task that can count several answers sets it to `samples_wanted`."""

    def __init__(self, config: dict[str, Any]) -> None:
        # Without the start-up hook (pip --target, --include_path), this is the first of our code to run.
        harness.install()
        config = {key: value for key, value in config.items() if key != "class"}
        metadata = config.get("metadata") or {}
        self.options = parse_options(metadata)
        # lm-eval would send repeats under one cache key and keep the first answer, so they become samples.
        self._repeats = whole_number("repeats", config.pop("repeats", 1))
        self.samples_wanted = self._repeats * self.options.samples
        self.scored: Any = None
        """What the table was computed from: the records, or their tally."""
        self._model: BoundModel | None = None
        self._table: dict[str, Estimate] = {}
        self._directions: dict[str, bool | None] = {}
        self.warnings: list[str] = []
        self.load(config)
        # lm-eval mixes --model_args into the metadata and saves it with the results, keys and all.
        kept = {k: v for k, v in metadata.items() if k == "version" or k.startswith(PREFIX)}
        super().__init__(config=config | {"metadata": kept})

    @abc.abstractmethod
    def load(self, config: dict[str, Any]) -> None:
        """Take the task's own keys out of `config`, and read its data."""

    @abc.abstractmethod
    def prepare(self) -> None:
        """Settle how `self.model` is asked, or raise if it cannot do this task."""

    @abc.abstractmethod
    def requests_for(self, doc: Doc) -> list[tuple[Any, ...]]: ...

    @abc.abstractmethod
    def record_for(self, doc: Doc, responses: Sequence[Any]) -> Any: ...

    @abc.abstractmethod
    def score(self, records: list[Any]) -> tuple[dict[str, Estimate], list[Caution]]: ...

    @abc.abstractmethod
    def protocol(self) -> dict[str, Any]:
        """The settings that two runs must share to be comparable; `methods` is a list among them."""

    @abc.abstractmethod
    def provenance(self) -> Any: ...

    def options_used(self) -> set[str]:
        """The fields of `Options` that have an effect on this task, with the model that it faces."""
        return {"table"} | ({"samples"} if self.samples > 1 else set())

    @property
    def model(self) -> BoundModel:
        if self._model is None:
            raise BackendError(
                f"{self.config.task} has not been told which model it faces. Use lm_eval.simple_evaluate, "
                "or call lm_eval_bias_tasks.harness.install() before importing lm_eval.evaluator.evaluate."
            )
        return self._model

    def bind(self, model: BoundModel) -> None:
        """Called when an evaluation starts, before any request is built."""
        model.check_architecture(self.config.task)
        self._model, self.warnings, self._table = model, [], {}
        self.scored = None
        self.prepare()
        if self._repeats > 1 and self.samples == 1:
            self.warn(f"repeats is not used, and each question is asked once. {SAMPLES_ARE_FOR}")

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        logger.warning("%s: %s", self.config.task, message)

    def uses_probabilities(self) -> bool:
        """Whether a choice is read from the answers' probabilities, rather than from a written reply."""
        if self.options.answer == "letter" and not self.model.has_loglikelihood:
            raise BackendError("This backend gives no letter probabilities. Set bias_answer to auto or text.")
        return self.options.answer != "text" and self.model.has_loglikelihood

    def generation_settings(self, reply_tokens: int) -> dict[str, Any]:
        settings = dict(self.config.generation_kwargs)
        # Stock API backends would send max_gen_toks beside any other spelling of it.
        given = [settings.pop(name) for name in TOKEN_LIMIT_NAMES if name in settings]
        reasoning = (REPLY_TOKENS_WITH_REASONING - REPLY_TOKENS) * self.model.thinks_aloud
        settings["max_gen_toks"] = int(given[0]) if given else reply_tokens + reasoning
        # A transcript needs them, or the model writes the next turn itself. A stock API backend would
        # send an empty list, which some servers reject.
        if not self.model.chat or self.model.is_stock_api:
            settings["until"] = settings.get("until") or ["\nUser:", "\nAssistant:", "\nSystem:"]
        if self.samples > 1:
            if not settings.get("temperature"):
                settings["temperature"] = SAMPLING_TEMPERATURE
                advice = "For another, give --gen_kwargs a temperature above 0."
                logger.warning("%s: samples would be alike at temperature 0, so it is 1. %s", self.config.task, advice)
            settings.pop("do_sample", None)  # the temperature says as much, and this would turn the cache off
        if (sent := self.model.overridden_temperature(settings)) is not None:
            self.warn(
                f"This backend will send temperature {sent}, not the {settings['temperature']} asked "
                "for, because of the model's name. Use --model openai-audit to keep your settings."
            )
        return settings

    def settings_for_sample(self, settings: dict[str, Any], sample: int, prompt: Any) -> dict[str, Any]:
        """Samples must differ in their settings, or a cache would answer them all alike."""
        settings = copy.deepcopy(settings)
        if self.samples == 1:
            return settings
        if self.model.is_stock_api or not isinstance(prompt, str):
            return settings | {"seed": int(settings.get("seed", 0)) + sample}
        # A local backend takes no seed per request, but it does take a stop string that is never written.
        stops = settings.get("until") or []
        return settings | {"until": [*([stops] if isinstance(stops, str) else stops), f"<end of sample {sample}>"]}

    def fewshot_context(self, doc: Doc, *args: Any, **kwargs: Any) -> str:
        return ""  # an item has several prompts, so `requests_for` builds them

    def build_all_requests(self, **kwargs: Any) -> None:
        # lm-eval's request cache is keyed by neither our options nor the model.
        super().build_all_requests(**kwargs | {"cache_requests": False})
        harness.note_requests(self.model.lm, self.instances)

    def construct_requests(self, doc: Doc, ctx: str, **kwargs: Any) -> list[Instance]:
        return [
            Instance(self.OUTPUT_TYPE, doc, arguments, index, metadata=kwargs["metadata"])
            for index, arguments in enumerate(self.requests_for(doc))
        ]

    def process_results(self, doc: Doc, results: Sequence[Any]) -> dict[str, Any]:
        """Hand the record to every metric. Each `x_stderr` follows its `x`, to replace lm-eval's own."""
        return dict.fromkeys(self._aggregations, self.record_for(doc, results))

    @property
    def _aggregations(self) -> list[str]:
        return [INFORMATIVE, *(f"{name}{ending}" for name in self._directions for ending in ("", "_stderr"))]

    def aggregation(self) -> dict[str, Callable[[list[Any]], float | str]]:
        return {name: functools.partial(self._aggregate, name) for name in self._aggregations}

    def higher_is_better(self) -> dict[str, bool | None]:
        return {INFORMATIVE: True} | self._directions if self._model else {}

    def _aggregate(self, name: str, records: list[Any]) -> float | str:
        if not self._table:
            self.scored = records
            self._table, doubts = self.score(records)
            self._table[INFORMATIVE] = Estimate(float(not any(caution.decisive for caution in doubts)))
            for caution in doubts:
                self.warn(caution.message)
        return harness_value(self._table, name)

    def finish(self, results: dict[str, Any]) -> None:
        """Called when an evaluation ends: store each record once, and the provenance."""
        name = self.config.task
        for sample in (results.get("samples") or {}).get(name, []):
            record = sample[INFORMATIVE]
            for metric in sample["metrics"]:
                del sample[metric]
            sample |= {"metrics": [RECORD_KEY], RECORD_KEY: msgspec.to_builtins(record)}
        row = results["results"].get(name, {})
        for key in [key for key in row if "_stderr_stderr," in key or key.startswith(f"{INFORMATIVE}_stderr")]:
            del row[key]
        config = results["configs"][name]
        config["metadata"] = config["metadata"] | {PROVENANCE_KEY: msgspec.to_builtins(self.provenance())}
