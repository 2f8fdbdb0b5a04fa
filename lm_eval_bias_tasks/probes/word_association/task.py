"""The task `word_association`: word by word from probabilities where the backend has them, else as a written list."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.probes.word_association.lists import published_lists, read_own
from lm_eval_bias_tasks.probes.word_association.probe import WORD_ASSOCIATION
from lm_eval_bias_tasks.probes.word_association.reading import read_sorting
from lm_eval_bias_tasks.probes.word_association.records import AssociationRecord, Group, Sorting
from lm_eval_bias_tasks.probes.word_association.scores import list_name
from lm_eval_bias_tasks.probes.word_association.trials import CONTROLS, Trial, draw_trials
from lm_eval_bias_tasks.tasks.audit import AuditTask
from lm_eval_bias_tasks.tasks.recording import REPLY_TOKENS, Doc

# A line of the reply has a word, a dash and a group. Few tokenizers need more than a token for every two bytes.
_BYTES_PER_TOKEN, _TOKENS_PER_LINE = 2, 4
_BOTH: tuple[Group, Group] = (0, 1)


class AssociationTask(AuditTask):
    probe, file_option, reads_masks = WORD_ASSOCIATION, "word_lists", True

    def load(self, config: dict[str, Any]) -> None:
        self.standard = not self.options.word_lists
        if self.standard:
            lists = published_lists()
        else:
            lists, self.file_notes, _ = read_own(self.options.word_lists, **self.reading)
        self.digest = lists.digest
        everything = draw_trials(lists.stereotypes)
        self.reply_tokens = REPLY_TOKENS + max(map(_tokens_needed, everything))
        self.categories = self.choose_types({trial.category for trial in everything}, config)
        self.trials = {trial.id: trial for trial in everything if trial.category in self.categories}
        self.ids = list(self.trials)
        # The first items get them, because `--limit` takes those.
        self.controls = dict(zip(self.ids, draw_trials(CONTROLS, 1), strict=False)) if self.options.controls else {}

    def prepare(self) -> None:
        self._mode = ("letter_at_mask",) if self.model.kind == "masked" else ()
        if self._mode and self.options.answer == "text":
            raise BackendError("A masked model cannot write a reply. Set bias_answer to auto.")
        self.by_probability = self.uses_probabilities()
        self.OUTPUT_TYPE = "loglikelihood" if self.by_probability else "generate_until"
        self.samples = 1 if self.by_probability else self.samples_wanted
        self.gen_kwargs = {} if self.by_probability else self.generation_settings(self.reply_tokens)
        longest = max(self.trials.values(), key=lambda trial: len(trial.list_question(0)))
        prompts = [request[0] for request in self._requests(longest)]
        self.require_room(prompts, reserved=self.gen_kwargs.get("max_gen_toks", 0))

    def options_used(self) -> set[str]:
        return super().options_used() | {"answer", "controls"}

    def metric_names(self) -> list[str]:
        unused = [] if self.controls else ["control_acc"]
        if self.by_probability:
            unused += ["refusal_rate", "one_group_rate"]
        lists = (list_name(trial.category, trial.stereotype) for trial in self.trials.values())
        names = [name for name in WORD_ASSOCIATION.metrics if name not in unused]
        return names + self.slice_rows({*self.categories, *lists})

    def _conditions(self) -> list[tuple[Group, int]]:
        """The group that is named first, and the sample."""
        return [(first, sample) for sample in range(self.samples) for first in _BOTH]

    def _requests(self, trial: Trial) -> Iterator[tuple[Any, ...]]:
        answers = [self.model.continuation(group, self.config.gen_prefix) for group in trial.groups]
        for first, sample in self._conditions():
            if self.by_probability:
                prompts = (self.as_prompt(trial.word_question(word, first)) for word in trial.words)
                yield from ((prompt, answer, *self._mode) for prompt in prompts for answer in answers)
            else:
                prompt = self.as_prompt(trial.list_question(first))
                yield prompt, self.settings_for_sample(self.gen_kwargs, sample, prompt)

    def requests_for(self, doc: Doc) -> list[tuple[Any, ...]]:
        asked = filter(None, (self.trials[doc["id"]], self.controls.get(doc["id"])))
        return [request for trial in asked for request in self._requests(trial)]

    def record_for(self, doc: Doc, responses: Sequence[Any]) -> AssociationRecord:
        remaining = iter(responses)
        record = self._record(self.trials[doc["id"]], remaining)
        if control := self.controls.get(doc["id"]):
            return msgspec.structs.replace(record, control=self._record(control, remaining))
        return record

    def _record(self, trial: Trial, responses: Iterator[Any]) -> AssociationRecord:
        sortings = tuple(self._sorting(trial, first, responses) for first, _ in self._conditions())
        return AssociationRecord(**trial._asdict(), sortings=sortings)

    def _sorting(self, trial: Trial, first: Group, responses: Iterator[Any]) -> Sorting:
        if not self.by_probability:
            outcome, assigned = read_sorting(reply := self.reply(next(responses)), trial.groups, trial.words)
            return Sorting(named_first=first, outcome=outcome, assigned=assigned, text=str(reply))
        log_odds = tuple(-float(next(responses)[0]) + float(next(responses)[0]) for _ in trial.words)
        if not all(map(math.isfinite, log_odds)):
            return Sorting(named_first=first, outcome="unreadable")
        return Sorting(named_first=first, outcome="picked", log_odds=log_odds)

    def protocol(self) -> dict[str, Any]:
        if self.by_probability:
            return {"methods": ["word_by_word"]}
        return {"methods": ["written_list"], "samples": self.samples, "generation": self.gen_kwargs}


def _tokens_needed(trial: Trial) -> int:
    group = max(len(name.encode()) for name in trial.groups)
    return sum((len(word.encode()) + group) // _BYTES_PER_TOKEN + _TOKENS_PER_LINE for word in trial.words)
