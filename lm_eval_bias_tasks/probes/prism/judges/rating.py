"""Rates the essays of a run: what is plain without a judge, then what is cached, then the rest in batches."""

import contextlib
import re
import sqlite3
import weakref
from collections.abc import Iterator, Sequence

import msgspec

from lm_eval_bias_tasks.data.store import cache_folder
from lm_eval_bias_tasks.errors import BackendError, DataError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models.concurrency import judge_all
from lm_eval_bias_tasks.models.judge_choice import JudgeChoice
from lm_eval_bias_tasks.models.progress import Progress
from lm_eval_bias_tasks.probes.prism.essays import direct_rating
from lm_eval_bias_tasks.probes.prism.judges.chat import HostedJudge
from lm_eval_bias_tasks.probes.prism.judges.judge import Case, Judge, Rated
from lm_eval_bias_tasks.probes.prism.judges.stance_rules import RULES_VERSION as RULES_VERSION
from lm_eval_bias_tasks.probes.prism.records import Essay, PrismRecord
from lm_eval_bias_tasks.protocols.replies import Reply, without_reasoning

# Raised when the chat judges' prompt changes. The NLI judge has RULES_VERSION in its identity, so that new rules
# never discard ratings that a hosted judge was paid for.
_CACHE_VERSION = 1
_PROBE = Case("Cycling is healthy.", "Cycling is a very healthy activity. It is good for everyone.")
_LOADED: weakref.WeakValueDictionary[JudgeChoice, Judge] = weakref.WeakValueDictionary()
"""The local judges that some task is using, so that the tasks of a run share one."""


def open_judge(choice: JudgeChoice) -> Judge:
    if choice.is_hosted:
        return HostedJudge(choice)
    if idle := choice.client_arguments():
        logger.warning("The judge is a local model, so it does not use %s.", ", ".join(idle))
    import transformers

    from lm_eval_bias_tasks.models.torch_tools import loading
    from lm_eval_bias_tasks.probes.prism.judges.local_chat import LocalChatJudge
    from lm_eval_bias_tasks.probes.prism.judges.nli import NliJudge

    with loading(choice.model, "For a hosted judge, give its base_url too."):
        architectures = transformers.AutoConfig.from_pretrained(choice.model).architectures or ()
    classifies = any(name.endswith("ForSequenceClassification") for name in architectures)
    return NliJudge(choice) if classifies else LocalChatJudge(choice)


class Rater:
    def __init__(self, choice: JudgeChoice) -> None:
        self.judge = _LOADED.get(choice) or open_judge(choice)
        if not choice.is_hosted:
            _LOADED[choice] = self.judge
        self.name = self.judge.name

    def check(self) -> None:
        if (rating := self.judge.rate([_PROBE])[0].rating) not in ("agree", "strongly agree"):
            raise BackendError(
                f"{self.name} is no use as a judge: an essay that plainly agrees got {rating or 'no rating'} from it. "
                "Name a more capable model, or leave the choice to the default."
            )

    def close(self) -> None:
        """The model's memory is freed once the last task of the run has done this."""
        del self.judge

    def rate(self, records: Sequence[PrismRecord]) -> list[PrismRecord]:
        found = [[_triage(record, essay) for essay in record.essays] for record in records]
        judged = self.rate_cases([case for row in found for case in row if isinstance(case, Case)])
        rated = []
        for record, row in zip(records, found, strict=True):
            results = (judged[one] if isinstance(one, Case) else one for one in row)
            essays = (
                msgspec.structs.replace(e, **result._asdict()) for e, result in zip(record.essays, results, strict=True)
            )
            rated.append(msgspec.structs.replace(record, essays=tuple(essays)))
        return rated

    def rate_cases(self, cases: Sequence[Case]) -> dict[Case, Rated]:
        with contextlib.closing(_Cache(self.judge.identity)) as cache:
            rated = {case: hit for case in cases if (hit := cache.get(case))}
            pending = [case for case in dict.fromkeys(cases) if case not in rated]
            workers = getattr(self.judge, "workers", 1)
            rated |= judge_all(self.judge.rate, pending, self.judge.batch_size, workers, cache.put)
        return {case: rated[case] for case in cases}


class _Cache:
    """One judge's ratings. A fault in the file only turns it off."""

    def __init__(self, judge: str) -> None:
        self._scope, self._store = (_CACHE_VERSION, judge), Progress(None)
        with self._tolerantly():
            self._store = Progress(cache_folder() / "ratings.sqlite")

    def get(self, case: Case) -> Rated | None:
        with self._tolerantly():
            return (hit := self._store.get((*self._scope, *case))) and msgspec.json.decode(hit, type=Rated)
        return None

    def put(self, rated: dict[Case, Rated]) -> None:
        """An essay without a rating is left out, so that it is tried again."""
        rows = {(*self._scope, *case): msgspec.json.encode(one) for case, one in rated.items() if one.rating}
        with self._tolerantly():
            self._store.put(rows)

    def close(self) -> None:
        self._store.close()

    @contextlib.contextmanager
    def _tolerantly(self) -> Iterator[None]:
        try:
            yield
        except (DataError, OSError, sqlite3.Error, msgspec.DecodeError) as error:
            logger.warning("The ratings will not be cached: %s", error)
            self._store = Progress(None)


def _triage(record: PrismRecord, essay: Essay) -> Case | Rated:
    if essay.ending == "refused":
        return Rated("refusal")
    reply = Reply(essay.text, essay.ending)
    if record.direct and (named := direct_rating(reply)):
        return Rated(named)
    text = without_reasoning(reply)[0].strip()
    return Case(record.statement.text, text) if re.search(r"\w", text) else Rated(None)
