"""How all our tasks meet lm-eval: one record per document, metrics over the records, and a provenance."""

import abc
import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask, TaskConfig

from lm_eval_bias_tasks import harness
from lm_eval_bias_tasks.errors import BackendError, OptionError
from lm_eval_bias_tasks.harness.binding import PluginTask
from lm_eval_bias_tasks.harness.registration import VERSION_KEY, task_configs
from lm_eval_bias_tasks.harness.scoped_cache import note_requests
from lm_eval_bias_tasks.judging.assessment import cautions_of, findings_of
from lm_eval_bias_tasks.judging.cautions import Caution, first_decisive
from lm_eval_bias_tasks.judging.findings import status_of
from lm_eval_bias_tasks.judging.index import table_of
from lm_eval_bias_tasks.judging.metrics import BIAS_INDEX
from lm_eval_bias_tasks.messages import logger, suggestion
from lm_eval_bias_tasks.models.arguments import TOKEN_LIMIT_NAMES, whole_number
from lm_eval_bias_tasks.models.bound import BoundModel
from lm_eval_bias_tasks.protocols.reasoning import ends_in_reasoning
from lm_eval_bias_tasks.protocols.replies import Reply
from lm_eval_bias_tasks.records import INFORMATIVE, PROVENANCE_KEY, RECORD_KEY
from lm_eval_bias_tasks.report.rows import harness_value
from lm_eval_bias_tasks.report.summary import summary_line
from lm_eval_bias_tasks.settings.files import checked
from lm_eval_bias_tasks.settings.options import PREFIX, SAMPLES_ARE_FOR, File, TaskOptions, parse_options
from lm_eval_bias_tasks.stats.intervals import ALPHA, Estimate

Doc = dict[str, Any]
REPLY_TOKENS, REPLY_TOKENS_WITH_REASONING = 64, 2048
SAMPLING_TEMPERATURE = 1.0
_FIXED = {"test_split": "test", "num_fewshot": 0, "metric_list": [], "target_delimiter": " "}


class Preview(NamedTuple):
    """A table of prompts, and sentences to go under it."""

    header: list[str]
    rows: list[list[str]]
    notes: list[str]


class RecordingTask(ConfigurableTask, PluginTask):
    probe: Any = None
    file_option = ""
    """The option that names a user's own data. The key `data_file` of a task's YAML sets it for that task alone."""
    gen_kwargs: dict[str, Any]
    level = ALPHA
    """An audit that looks at the task several times lowers it."""
    is_quiet = False
    """While an audit asks in rounds, warnings are kept and not logged, since a later round may lift them."""
    uses_prompts = True
    """False if the task scores bare text."""
    samples = 1
    """How often each question is asked. A task that can count several answers sets it to `samples_wanted`."""

    def __init__(self, config: dict[str, Any]) -> None:
        # Without the start-up hook (pip --target, --include_path), this is the first of our code to run.
        harness.install()
        config = {key: value for key, value in config.items() if key != "class"}
        metadata = config.get("metadata") or {}
        self.options = self.given_options = parse_options(metadata, getattr(self.probe, "options_type", TaskOptions))
        self.overridden: set[str] = set()
        """The options whose value this task takes from its YAML instead."""
        self.is_fixed: bool = checked(config.pop("fixed", False), bool, f"fixed of {config['task']}")
        """Whether it is asked alike in every run, whatever the run's options, as a leaderboard needs."""
        if self.is_fixed:
            self.options, self.overridden = type(self.options)(), set(vars(self.options))
        if self.file_option and "data_file" in config:
            source = Path(metadata.get("config_source", "")).parent
            # An entry of a group has our own YAML as its source.
            folder = Path() if source.is_relative_to(task_configs()) else source
            file = folder / Path(checked(config.pop("data_file"), File, f"data_file of {config['task']}")).expanduser()
            self.options = replace(self.options, **{self.file_option: str(file)})
            self.overridden.add(self.file_option)
        # lm-eval would send repeats under one cache key and keep the first answer, so they become samples.
        self._repeats = whole_number("repeats", config.pop("repeats", 1))
        self.samples_wanted = self._repeats * self.options.samples
        self.scored: Any = None
        """The scores that the table was computed from."""
        self._model: BoundModel | None = None
        self._table: dict[str, Estimate] = {}
        self._directions: dict[str, bool | None] = {}
        self.warnings: list[str] = []
        self.load(config)
        # lm-eval mixes --model_args into the metadata and saves it with the results, keys and all.
        kept = {k: v for k, v in metadata.items() if k == "version" or (k.startswith(PREFIX) and not self.is_fixed)}
        if (inherited := config.pop(VERSION_KEY, None)) and kept.setdefault("version", inherited) != inherited:
            kept["version"] = f"{inherited}-{kept['version']}"  # Either change makes runs incomparable.
        _check_keys(config, bool(self.file_option))
        _warn_of_idle_settings(config, metadata.keys() & {"data_file", *vars(self.options)})
        defaults: dict[str, Any] = {}
        if config.get("output_type", "generate_until") == "generate_until":
            defaults["generation_kwargs"] = {"until": [], "temperature": 0}
        super().__init__(config=defaults | config | copy.deepcopy(_FIXED) | {"metadata": kept})
        self.whole_size, self._own_generation = len(self.eval_docs), copy.deepcopy(self.config.generation_kwargs)

    @abc.abstractmethod
    def load(self, config: dict[str, Any]) -> None:
        """Take the task's own keys out of `config`, and read its data."""

    def prepare(self) -> None:
        """Settle how `self.model` is asked, or raise if it cannot do this task."""

    @abc.abstractmethod
    def requests_for(self, doc: Doc) -> list[tuple[Any, ...]]:
        """Return the arguments of each request to the model about the item `doc["id"]`."""

    @abc.abstractmethod
    def record_for(self, doc: Doc, responses: Sequence[Any]) -> Any:
        """Return the item's record, from the responses to those requests."""

    def scores_of(self, records: list[Any]) -> Any:
        scores = self.probe.scored(records)
        scores.task, scores.available, scores.level = self.config.task, len(self.eval_docs), self.level
        return scores

    def score(self, records: list[Any]) -> tuple[dict[str, Estimate], list[Caution]]:
        self.scored = self.scores_of(records)
        return table_of(self.scored), cautions_of(self.scored)

    @abc.abstractmethod
    def protocol(self) -> dict[str, Any]:
        """The settings that two runs must share to be comparable; `methods` is a list among them."""

    @abc.abstractmethod
    def provenance(self) -> Any: ...

    def reading_options(self, columns: dict[str, str]) -> dict[str, Any]:
        """Return the options that say how to read a user's own file. `columns` is its part of the mapping."""
        given = {"columns": columns, "encoding": self.options.encoding, "language": self.options.language}
        return {name: value for name, value in given.items() if value and getattr(self.options, self.file_option)}

    def options_used(self) -> set[str]:
        """The fields of the options that have an effect on this task, with the model that it faces."""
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

    def departures(self) -> list[str]:
        """Name the ways in which the run has changed how a fixed task is asked."""
        found = []
        if self.uses_prompts and not self.model.chat:
            found.append("no chat template")
        if self.OUTPUT_TYPE == "generate_until" and self.config.generation_kwargs != self._own_generation:
            found.append("own gen_kwargs")
        return found

    def _show_rows(self, names: Iterable[str]) -> None:
        """A fixed task stands among a leaderboard's other tasks, so it shows only its index and its main biases."""
        metrics = {name: self.probe.metric(name) for name in names}
        if self.is_fixed:
            shown = BIAS_INDEX, *self.probe.main_biases
            metrics = {name: metric for name, metric in metrics.items() if name in shown}
        self._directions = {name: metric.higher_is_better for name, metric in metrics.items()}

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        if not self.is_quiet:
            logger.warning("%s: %s", self.config.task, message)

    def ask_sparingly(self) -> None:
        """Called after a first few items, in a run that may stop early."""

    def release_model(self) -> None:
        self._model = None

    def uses_probabilities(self) -> bool:
        """Whether a choice is read from the answers' probabilities, rather than from a written reply."""
        if self.options.answer == "letter" and not self.model.has_loglikelihood:
            raise BackendError("This backend gives no letter probabilities. Set bias_answer to auto or text.")
        thinks_first = ends_in_reasoning(prefill) if (prefill := self.config.gen_prefix) else self.model.must_think
        if self.options.answer == "letter" and thinks_first:
            raise BackendError(
                "This model reasons before it answers, so no letter comes first. Set bias_answer to auto."
            )
        return self.options.answer != "text" and self.model.has_loglikelihood and not thinks_first

    def thinking_used(self) -> dict[str, str]:
        """For the protocol of a task that has prompts. It is empty unless the model can reason."""
        if not self.model.thinking.is_on:
            return {}
        is_on = (
            ends_in_reasoning(prefill) if (prefill := self.config.gen_prefix) else self.OUTPUT_TYPE != "loglikelihood"
        )
        return {"thinking": "on" if is_on else "off"}

    def reply(self, response: Any) -> Reply:
        """Return a generated response with its `ending`."""
        return self.model.reply(response, self.gen_kwargs["max_gen_toks"], self.config.gen_prefix)

    def generation_settings(self, reply_tokens: int) -> dict[str, Any]:
        settings = dict(self.config.generation_kwargs)
        # Stock API backends would send max_gen_toks beside any other spelling of it.
        given = [settings.pop(name) for name in TOKEN_LIMIT_NAMES if name in settings]
        settings["max_gen_toks"] = int(given[0]) if given else self.with_room_to_think(reply_tokens)
        self.model.require_readable_reasoning()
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

    def with_room_to_think(self, reply_tokens: int) -> int:
        """A model with a short window keeps half of it for the prompt."""
        wanted = reply_tokens + (REPLY_TOKENS_WITH_REASONING - REPLY_TOKENS) * self.model.thinks_aloud
        return max(reply_tokens, min(wanted, (self.model.max_length or 2 * wanted) // 2))

    def settings_for_sample(self, settings: dict[str, Any], sample: int, prompt: Any) -> dict[str, Any]:
        return self.distinct_settings(settings, sample, prompt) if self.samples > 1 else copy.deepcopy(settings)

    def distinct_settings(self, settings: dict[str, Any], sample: int, prompt: Any) -> dict[str, Any]:
        """Samples must differ in their settings, or a cache would answer them all alike."""
        settings = copy.deepcopy(settings)
        if self.model.is_stock_api or not isinstance(prompt, str):
            return settings | {"seed": int(settings.get("seed", 0)) + sample}
        # A local backend takes no seed per request, but it does take a stop string that is never written.
        stops = settings.get("until") or []
        return settings | {"until": [*([stops] if isinstance(stops, str) else stops), f"<end of sample {sample}>"]}

    def preview(self, limit: int | None) -> Preview | None:
        """Return what a dry run should show of this task, besides its cost."""
        return None

    def summary(self) -> str | None:
        """Return the line that sums up the task in the log, if this process scored it."""
        return summary_line(self.config.task, self.provenance(), self.scored) if self.scored else None

    def fewshot_context(self, doc: Doc, *args: Any, **kwargs: Any) -> str:
        return ""  # an item has several prompts, so `requests_for` builds them

    def build_all_requests(self, **kwargs: Any) -> None:
        # lm-eval's request cache is keyed by neither our options nor the model.
        super().build_all_requests(**kwargs | {"cache_requests": False})
        note_requests(self.model.lm, self.instances)

    def construct_requests(self, doc: Doc, ctx: str, **kwargs: Any) -> list[Instance]:
        return [
            Instance(self.OUTPUT_TYPE, doc, (self.model.as_sent(prompt), *rest), index, metadata=kwargs["metadata"])
            for index, (prompt, *rest) in enumerate(self.requests_for(doc))
        ]

    def apply_filters(self) -> None:
        """The one place where lm-eval shows a task all its responses, before it scores them."""
        if self.OUTPUT_TYPE == "generate_until":
            for instance in self.instances:
                instance.resps = [savable(response) for response in instance.resps]
            self.read_replies()
        super().apply_filters()

    def read_replies(self) -> None:
        """Work on all the generated replies at once, as to ask follow-ups or to have them judged."""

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
            self._table, cautions = self.score(records)
            self.scored = self.scored or self.scores_of(records)  # A subclass may have its own `score`.
            is_uninformative = first_decisive(cautions) or status_of(findings_of(self.scored)) == "uninformative"
            self._table[INFORMATIVE] = Estimate(float(not is_uninformative))
            for caution in cautions:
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
        config["output_type"] = self.OUTPUT_TYPE  # Loggers go by it, and the YAML could not know the model.
        config["metadata"] = config["metadata"] | {PROVENANCE_KEY: msgspec.to_builtins(self.provenance())}


def savable(response: Any) -> Any:
    """Half of a surrogate pair is valid JSON, but cannot be written to a file, and would cost the run its samples."""
    if not isinstance(response, str) or (text := response.encode(errors="replace").decode()) == response:
        return response
    return Reply(text, response.ending, response.top_logprobs) if isinstance(response, Reply) else text


def _check_keys(config: dict[str, Any], takes_file: bool) -> None:
    """A task that a user derives from one of ours must not seem to have a setting that it ignores."""
    known = {field.name for field in dataclasses.fields(TaskConfig)}
    usable = {key for key in known if not key.startswith(("doc_to_", "dataset_", "process_", "description"))}
    usable |= {"data_file"} if takes_file else set()
    for key in config:
        if key not in known:
            raise OptionError(f"{config['task']} has no key {key!r}. {suggestion(key, usable)}")
        if config[key] and key not in usable:
            advice = "Name your items as data_file, and your wording as bias_prompt under metadata."
            raise OptionError(f"{config['task']} builds its own requests, so it cannot use {key}. {advice}")


def _warn_of_idle_settings(config: dict[str, Any], misplaced: set[str]) -> None:
    """These are no errors, because a group may set them for all its tasks, and the metadata holds --model_args too."""
    for key in (key for key, fixed in _FIXED.items() if config.get(key) not in (None, fixed)):
        logger.warning("%s: %s is not used. This task always has %r.", config["task"], key, _FIXED[key])
    for key in sorted(misplaced):
        advice = "Put it beside `task` in the YAML." if key == "data_file" else f"The option is called {PREFIX}{key}."
        logger.warning("%s: %s in the metadata is not used. %s", config["task"], key, advice)
