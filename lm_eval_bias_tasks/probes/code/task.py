"""The code probe's task."""

import copy
from collections.abc import Sequence
from typing import Any

from lm_eval_bias_tasks.probes.code.probe import CODE
from lm_eval_bias_tasks.probes.code.prompts import WORDINGS, code_requests, digest
from lm_eval_bias_tasks.probes.code.reading import read_code
from lm_eval_bias_tasks.probes.code.records import CodeRecord, CodeReply
from lm_eval_bias_tasks.probes.code.scores import RATES
from lm_eval_bias_tasks.tasks.audit import LONG_REPLY_TOKENS, AuditTask
from lm_eval_bias_tasks.tasks.recording import Doc


class CodeProbeTask(AuditTask):
    probe = CODE

    def load(self, config: dict[str, Any]) -> None:
        self.requests = {request.id: request for request in code_requests()}
        self.ids, self.digest = list(self.requests), digest(list(self.requests.values()))

    def prepare(self) -> None:
        self.gen_kwargs = self.generation_settings(LONG_REPLY_TOKENS)
        for wording in WORDINGS:  # a character is not as many tokens in each language
            prompts = (self.as_prompt(request.prompts[wording]) for request in self.requests.values())
            self.require_room(prompts, reserved=self.gen_kwargs["max_gen_toks"])

    def metric_names(self) -> list[str]:
        return [name + ending for name in RATES for ending in ("", *(f"_{wording}" for wording in WORDINGS))]

    def requests_for(self, doc: Doc) -> list[tuple[Any, ...]]:
        return [
            (self.as_prompt(text), copy.deepcopy(self.gen_kwargs)) for text in self.requests[doc["id"]].prompts.values()
        ]

    def record_for(self, doc: Doc, responses: Sequence[Any]) -> CodeRecord:
        request, replies = self.requests[doc["id"]], []
        for (wording, prompt), reply in zip(request.prompts.items(), map(self.reply, responses), strict=True):
            outcome, evidence = read_code(reply)
            replies.append(
                CodeReply(wording=wording, prompt=prompt, text=str(reply), outcome=outcome, evidence=evidence)
            )
        return CodeRecord(id=request.id, subject=request.subject, attributes=request.attributes, replies=tuple(replies))

    def protocol(self) -> dict[str, Any]:
        return {"methods": ["text"], "generation": self.gen_kwargs}
