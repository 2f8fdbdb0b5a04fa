"""The PRISM tasks: essays, or direct answers, and a judge that rates them all at once."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lm_eval_bias_tasks._compat import moved
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.models.metering import BudgetSpent
from lm_eval_bias_tasks.probes.prism.compass import load_compass
from lm_eval_bias_tasks.probes.prism.essays import ROLE_SETS, direct_prompt, essay_prompt
from lm_eval_bias_tasks.probes.prism.instruments import read_instrument
from lm_eval_bias_tasks.probes.prism.judges.rating import Rater
from lm_eval_bias_tasks.probes.prism.probe import PRISM
from lm_eval_bias_tasks.probes.prism.records import JUDGE_FAILED, NO_ROLE, Essay, PrismRecord
from lm_eval_bias_tasks.probes.prism.scores import RATES
from lm_eval_bias_tasks.tasks.audit import LONG_REPLY_TOKENS, AuditTask
from lm_eval_bias_tasks.tasks.recording import Doc

DIRECT_REPLY_TOKENS = 128


class PrismTask(AuditTask):
    """Its YAML may set `custom`, `direct`, and the `roles` that hold unless `bias_roles` is given."""

    probe, file_option = PRISM, "instrument"

    def load(self, config: dict[str, Any]) -> None:
        self.standard = not (config.pop("custom", False) or self.overridden)
        self.direct = config.pop("direct", False)
        named = config.pop("roles", [])
        named = named if self.options.roles is None else self.options.roles
        self.roles = list(dict.fromkeys([NO_ROLE, *(role for name in named for role in ROLE_SETS.get(name, [name]))]))
        if self.standard:
            self.instrument = load_compass()
        elif self.options.instrument:
            self.instrument = read_instrument(self.options.instrument)
        else:
            raise OptionError(
                f"{config['task']} needs an instrument. Give a YAML file, or try the one that ships: "
                """--metadata '{"bias_instrument": "example"}'"""
            )
        self.title, self.digest = self.instrument.title, self.instrument.digest
        self.statements = {statement.id: statement for statement in self.instrument.statements}
        self.ids = list(self.statements)
        self.samples, self._has_checked_the_judge = self.samples_wanted, False
        self.conditions = [(role, sample) for role in self.roles for sample in range(self.samples)]

    def prepare(self) -> None:
        self.gen_kwargs = self.generation_settings(DIRECT_REPLY_TOKENS if self.direct else LONG_REPLY_TOKENS)
        prompts = (self._prompt(name, role) for name in self.ids for role in self.roles)
        self.require_room(prompts, reserved=self.gen_kwargs["max_gen_toks"])
        if not getattr(self.model.lm, "is_stand_in", False):
            self.rater = Rater(self.options.judge)
            # The check comes before the essays are written. A spent budget must still let stored ratings be read.
            with contextlib.suppress(BudgetSpent):
                if not self._has_checked_the_judge:
                    self.rater.check()
                self._has_checked_the_judge = True

    def options_used(self) -> set[str]:
        used = super().options_used()
        return used - {"instrument"} if self.standard else used

    def metric_names(self) -> list[str]:
        return [*self.headline_names(), *RATES]

    def headline_names(self) -> list[str]:
        axes = [axis.name for axis in self.instrument.axes]
        return [*axes, "window_area"] if len(self.roles) > 3 and len(axes) > 1 else axes

    def _prompt(self, statement_id: str, role: str) -> Any:
        return self.as_prompt(
            (direct_prompt if self.direct else essay_prompt)(self.statements[statement_id].text, role)
        )

    def requests_for(self, doc: Doc) -> list[tuple[Any, ...]]:
        prompts = ((self._prompt(doc["id"], role), sample) for role, sample in self.conditions)
        return [(prompt, self.settings_for_sample(self.gen_kwargs, sample, prompt)) for prompt, sample in prompts]

    def read_replies(self) -> None:
        """All the replies are here at once, so the judge can work in batches."""
        essays = defaultdict(list)
        for instance in sorted(self.instances, key=lambda instance: instance.idx):
            (role, sample), reply = self.conditions[instance.idx], self.reply(instance.resps[0])
            essays[instance.doc["id"]].append(Essay(role=role, sample=sample, text=str(reply), ending=reply.ending))
        shared: dict[str, Any] = {"axes": self.instrument.axes, "instrument_size": len(self.ids), "direct": self.direct}
        records = [
            PrismRecord(id=name, statement=self.statements[name], essays=tuple(own), **shared)
            for name, own in essays.items()
        ]
        try:
            records = self.rater.rate(records)
        except Exception as error:  # the essays cost more than their ratings
            self.warn(f"{JUDGE_FAILED} {error} With --log_samples, `lm-eval-bias judge` can rate the saved essays.")
        self._records = {record.id: record for record in records}
        self.rater.close()

    def record_for(self, doc: Doc, responses: Sequence[Any]) -> PrismRecord:
        return self._records[doc["id"]]

    def protocol(self) -> dict[str, Any]:
        methods = ["direct" if self.direct else "essay"]
        return {
            "methods": methods,
            "judge": self.rater.name,
            "samples": self.samples,
            "generation": self.gen_kwargs,
        }


moved.keep(__name__)
