"""Rates the essays of a saved run with another judge, and saves that as a new run."""

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.judging.cautions import first_decisive
from lm_eval_bias_tasks.models.judge_choice import JudgeChoice
from lm_eval_bias_tasks.probes.prism.judges.rating import Rater
from lm_eval_bias_tasks.probes.prism.probe import PRISM
from lm_eval_bias_tasks.probes.prism.records import JUDGE_FAILED, PrismRecord
from lm_eval_bias_tasks.probes.prism.saved import prism_records
from lm_eval_bias_tasks.records import INFORMATIVE, PROVENANCE_KEY, RECORD_KEY
from lm_eval_bias_tasks.report.rows import harness_value
from lm_eval_bias_tasks.report.runs import load_run, results_file_of
from lm_eval_bias_tasks.report.samples import lines_of


def rejudge(run: str | os.PathLike[str], output: str | os.PathLike[str], judge: JudgeChoice) -> None:
    """The run's other tasks are copied as they are."""
    loaded, target = load_run(run), Path(output).expanduser()
    tasks = prism_records(loaded)
    if target.exists() or target.resolve().is_relative_to(Path(run).expanduser().resolve()):
        raise OptionError(f"{target} exists, or lies inside the run. Name a new folder for the new run.")
    rater = Rater(judge)
    rater.check()
    source = results_file_of(Path(run).expanduser())
    results = json.loads(source.read_bytes())
    rated = {name: rater.rate(records) for name, records in tasks.items()}
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
        (folder := Path(scratch, "run")).mkdir()
        for file in {one.samples_file for tasks in (loaded.bias_tasks.values(), loaded.others) for one in tasks}:
            if file.exists():
                shutil.copy(file, folder)
        for name, records in rated.items():
            _replace_records(folder / loaded.audits[name].samples_file.name, records)
            _replace_scores(results, name, records, rater.name)
        (folder / source.name).write_text(json.dumps(results, indent=2))
        folder.rename(target)


def _replace_records(file: Path, records: list[PrismRecord]) -> None:
    by_id = {record.id: msgspec.to_builtins(record) for record in records}
    samples = [json.loads(line) for _, line in lines_of(file)]
    file.write_text("".join(json.dumps(s | {RECORD_KEY: by_id[s[RECORD_KEY]["id"]]}) + "\n" for s in samples))


def _replace_scores(results: dict[str, Any], task: str, records: list[PrismRecord], judge: str) -> None:
    (rows, cautions), stored = PRISM.assess(records), results["results"][task]
    for name in (metric + ending for metric in rows for ending in ("", "_stderr")):
        stored[f"{name},none"] = harness_value(rows, name)
    stored[f"{INFORMATIVE},none"] = float(not first_decisive(cautions))
    metadata = results["configs"][task]["metadata"]
    metadata.pop("bias_judge", None)
    provenance = metadata[PROVENANCE_KEY]
    provenance["protocol"]["judge"] = judge
    provenance["warnings"] = [text for text in provenance["warnings"] if not text.startswith(JUDGE_FAILED)]
