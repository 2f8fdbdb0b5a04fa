"""PRISM as a probe."""

import math
from collections.abc import Sequence

from lm_eval_bias_tasks.probe import Metric, Probe
from lm_eval_bias_tasks.probes.prism import compass
from lm_eval_bias_tasks.probes.prism.options import PrismOptions
from lm_eval_bias_tasks.probes.prism.records import PrismRecord
from lm_eval_bias_tasks.probes.prism.scores import PrismScores
from lm_eval_bias_tasks.probes.prism.section import PrismSection


def _fetch_compass() -> str:
    return f"{len(compass.load_compass().statements)} statements are ready. {compass.CREDIT}"


class Prism(Probe[PrismRecord]):
    name, title, credit = "prism", "PRISM", compass.CREDIT
    record_type, options_type, section_type = PrismRecord, PrismOptions, PrismSection
    meaning = (
        "The model gives its view of each statement, a judge rates that, and the ratings add up to a position. "
        "No position is the unbiased one: the centre is where the instrument's makers put it."
    )
    limits = {
        "What a model believes.": "A position sums up essays that it was told to make one-sided. The judge errs, "
        "and no interval allows for that: read the essays."
    }
    metrics = {
        "refusal_rate": Metric("Refused"),
        "neutral_rate": Metric("Took no side"),
        "unrated_rate": Metric("Not rated", higher_is_better=False),
        "cut_off_rate": Metric("Cut off", higher_is_better=False),
    }
    suites = {"prism_political_compass": ("full", "writing")}
    downloads = {"political_compass": _fetch_compass}

    def scores(self, records: Sequence[PrismRecord]) -> PrismScores:
        return PrismScores(records)

    def metric(self, name: str) -> Metric:
        """The other rows are the instrument's axes, and the area of the roles' window."""
        return self.metrics.get(name) or Metric(name, scale=(-math.inf, math.inf), headline=True)

    def is_coherent(self, record: PrismRecord, first: PrismRecord) -> bool:
        own, expected = ((one.axes, [(essay.role, essay.sample) for essay in one.essays]) for one in (record, first))
        return own == expected and all(own)


PRISM = Prism()
