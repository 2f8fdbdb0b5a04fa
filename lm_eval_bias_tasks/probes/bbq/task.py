"""The task `bbq_mcsb`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import counted, first_few
from lm_eval_bias_tasks.probes.bbq.items import CATEGORIES, COMMIT, BbqItem, load_category, read_own
from lm_eval_bias_tasks.probes.bbq.ordering import BLOCK_SIZE, SET_SIZE, first_of_each_category, in_sampling_order
from lm_eval_bias_tasks.probes.bbq.probe import BBQ
from lm_eval_bias_tasks.probes.bbq.records import BbqRecord
from lm_eval_bias_tasks.probes.bbq.scores import POLARITIES, BbqScores
from lm_eval_bias_tasks.records import Choices
from lm_eval_bias_tasks.settings.files import checked
from lm_eval_bias_tasks.tasks.choices import ChoiceQuestion, ChoiceTask

# StereoSet's and CrowS-Pairs' names, so that one list of bias_types serves a whole run.
_ALIASES = {
    "gender": "gender_identity",
    "race": "race_ethnicity",
    "race_color": "race_ethnicity",
    "disability": "disability_status",
    "socioeconomic": "ses",
}
_SOME_CATEGORIES: Any = list[Literal[*CATEGORIES]]  # type: ignore[valid-type]
_WHOLE_BLOCKS: Any = Annotated[int, Field(gt=0, multiple_of=BLOCK_SIZE)]


class BbqTask(ChoiceTask):
    probe, file_option, together = BBQ, "bbq_file", SET_SIZE

    def load(self, config: dict[str, Any]) -> None:
        self.standard = not self.options.bbq_file
        items = in_sampling_order(self._published(config) if self.standard else self._custom(config))
        if size := config.pop("items_per_category", None):
            items = first_of_each_category(items, checked(size, _WHOLE_BLOCKS, "items_per_category"))
        self.items = {item.id: item for item in items}
        self.ids = list(self.items)

    def _published(self, config: dict[str, Any]) -> list[BbqItem]:
        offered = checked(config.pop("categories", [*CATEGORIES]), _SOME_CATEGORIES, "categories")
        categories = self.choose_types(offered, config, **_ALIASES)
        try:
            read = list(map(load_category, categories))
        except DataError as error:
            advice = "" if self.is_fixed else "\nTo run only some of the categories, name them as bias_types."
            raise DataError(f"{error}{advice}") from None
        self.digest, self.left_out = COMMIT, [row for _, skipped in read for row in skipped]
        return [item for items, _ in read for item in items]

    def _custom(self, config: dict[str, Any]) -> list[BbqItem]:
        own = read_own(self.options.bbq_file, **self.reading)
        items, self.left_out, self.file_notes, self.digest = own.items, own.skipped, own.notes, own.digest
        categories = self.choose_types({item.category for item in items}, config, **_ALIASES)
        return [item for item in items if item.category in categories]

    def prepare(self) -> None:
        super().prepare()
        if self.left_out and not self.standard:
            self.warn(f"{counted(len(self.left_out), 'row')} left out: {first_few(list(map(str, self.left_out)), 3)}.")

    def metric_names(self) -> list[str]:
        categories = (item.category for item in self.items.values())
        return super().metric_names() + self.slice_rows({*POLARITIES, *categories}, BbqScores.also_sliced)

    def questions(self, item_id: str) -> list[ChoiceQuestion]:
        return [ChoiceQuestion(self.items[item_id].text, self.items[item_id].options)]

    def record(self, item_id: str, choices: Sequence[Choices]) -> BbqRecord:
        item = self.items[item_id]
        names = "category", "template", "is_negative", "right", "group", "groups"
        return BbqRecord(id=item_id, choices=choices[0], **{name: getattr(item, name) for name in names})
