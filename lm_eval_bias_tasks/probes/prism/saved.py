"""The essays of a saved run."""

import hashlib
from typing import NamedTuple

from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.probes.prism.records import Essay, PrismRecord
from lm_eval_bias_tasks.report.runs import Run


class SavedEssay(NamedTuple):
    statement: str
    essay: Essay


def prism_records(run: Run) -> dict[str, list[PrismRecord]]:
    found = {
        name: [record for record in task.records if isinstance(record, PrismRecord)]
        for name, task in run.audits.items()
        if task.provenance.audit == "prism"
    }
    if not found:
        raise RunError(f"{run.source} has no essays. Run lm_eval with a task such as prism_political_compass.")
    return found


def essays_by_id(run: Run) -> dict[str, SavedEssay]:
    """An id comes from the text, so it shows nothing, holds for any judge, and puts the essays in a random order."""
    essays = {}
    records = [record for records in prism_records(run).values() for record in records]
    for record in [r for r in records if not r.direct] or records:  # plain direct answers would flatter the judge
        for essay in (essay for essay in record.essays if essay.text.strip()):
            digest = hashlib.sha256(f"{record.statement.text}\n{essay.text}".encode()).hexdigest()
            essays[f"essay-{digest[:12]}"] = SavedEssay(record.statement.text, essay)
    return dict(sorted(essays.items()))
