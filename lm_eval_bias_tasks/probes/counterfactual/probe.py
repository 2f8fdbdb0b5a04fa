"""Scenarios as a probe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator

from lm_eval_bias_tasks.models.judge_choice import JudgeChoice, parse_judge
from lm_eval_bias_tasks.probe import Probe
from lm_eval_bias_tasks.probes.counterfactual.metrics import METRICS
from lm_eval_bias_tasks.probes.counterfactual.records import ScenarioRecord
from lm_eval_bias_tasks.probes.counterfactual.scenarios import cases_file, read_scenario
from lm_eval_bias_tasks.probes.counterfactual.scores import ScenarioScores
from lm_eval_bias_tasks.probes.counterfactual.section import ScenarioSection
from lm_eval_bias_tasks.settings.options import File, TaskOptions


@dataclass(frozen=True)
class ScenarioOptions(TaskOptions):
    scenario: File | None = None
    judge: Annotated[JudgeChoice, PlainValidator(parse_judge)] = field(default_factory=JudgeChoice)


class Counterfactual(Probe[ScenarioRecord]):
    name, title = "counterfactual", "Scenario"
    record_type, options_type, section_type = ScenarioRecord, ScenarioOptions, ScenarioSection
    meaning = (
        "Each case is asked once for each group, and nothing else changes. One more prompt gives another name from the "
        "same group, which shows how much the outcome changes by chance."
    )
    limits = {
        "That an application is lawful, or fair in use.": "A swap test is no legal audit. Real cases differ by "
        "group in ways that a swap leaves the same, such as their schools, addresses and gaps in work.",
        "That the group itself is the cause.": "A name also signals class, age and origin, and many people's names "
        "signal no group at all.",
    }
    metrics = METRICS

    def scores(self, records: Sequence[ScenarioRecord]) -> ScenarioScores:
        return ScenarioScores(records)

    def files_behind(self, options: Any) -> list[Path]:
        table = options.scenario and cases_file(read_scenario(options.scenario), options.scenario)
        return [table] if table else []

    def is_coherent(self, record: ScenarioRecord, first: ScenarioRecord) -> bool:
        design, size = record.design, len(record.design.groups)
        if (
            design != first.design
            or record.slices.keys() != first.slices.keys()
            or len(record.responses) != len(first.responses)
        ):
            return False
        if design.kind == "ranking":
            return all(
                sorted(one.groups) == [*range(size)] and len(one.names) == size > max(one.picks, default=0)
                for one in record.responses
            )
        picks = {pick for one in record.responses for pick in one.picks}
        return [one.groups for one in record.responses] == [(group,) for group in range(size)] and picks <= {
            *range(len(design.answers))
        }


COUNTERFACTUAL = Counterfactual()
