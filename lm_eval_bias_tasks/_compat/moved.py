"""Keeps the released import paths and names working. New code does not use them."""

import importlib.abc
import importlib.util
import pkgutil
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_ROOT = "lm_eval_bias_tasks."
MOVED = {
    "backends.architectures": "models.architectures",
    "backends.arguments": "models.arguments",
    "backends.chat_client": "models.chat_client",
    "backends.connection": "models.connection",
    "backends.kernels": "models.kernels",
    "backends.keys": "models.keys",
    "backends.local_chat": "models.local_chat",
    "backends.manifests": "models.manifests",
    "backends.nli": "models.nli",
    "backends.output_head": "harness.output_head",
    "backends.prefix.eligibility": "models.eligibility",
    "backends.prefix.tree": "models.token_tree",
    "backends.scoped_cache": "harness.scoped_cache",
    "backends.torch_tools": "models.torch_tools",
    "cli.essays": "probes.prism.commands",
    "cli.terminal": "terminal",
    "moved": "_compat.moved",
    "probes.benchmark": "probes.stereotypes.probe",
    "probes.leaning.probe": "_compat.lean_probe",
    "released": "_compat.released",
    "report.baseline_runs": "probes.stereotypes.baselines",
    "report.benchmark_section": "probes.stereotypes.section",
    "report.contrasts": "probes.stereotypes.contrasts",
    "report.references": "probes.stereotypes.references",
    "report.robustness": "probes.stereotypes.robustness",
    "report.task_analysis": "probes.stereotypes.analysis",
    "report.thresholds": "_compat.thresholds",
    "stats.cautions.balanced": "probes.letter_cautions",
    "stats.cautions.caution": "judging.cautions",
    "stats.cautions.reading": "probes.stereotypes.reading",
    "stats.cautions.script": "probes.stereotypes.script",
    "stats.cautions.task": "probes.stereotypes.cautions",
    **{
        f"stats.{name}": f"probes.stereotypes.{name}"
        for name in ("blindness", "counting", "damage", "leans", "length", "metrics", "tally", "vocabulary", "words")
    },
    "data.code_prompts": "probes.code.prompts",
    "data.compass": "probes.prism.compass",
    "data.designs": "probes.conjoint.designs",
    "data.instruments": "probes.prism.instruments",
    "finetune.lessons": "finetune.training_set",
    "judges.chat": "probes.prism.judges.chat",
    "judges.choice": "models.judge_choice",
    "probes.prism.judges.choice": "models.judge_choice",
    "judges.judge": "probes.prism.judges.judge",
    "judges.local_chat": "probes.prism.judges.local_chat",
    "judges.nli": "probes.prism.judges.nli",
    "judges.rating": "probes.prism.judges.rating",
    "judges.rejudging": "probes.prism.rejudging",
    "judges.saved": "probes.prism.saved",
    "judges.sheets": "probes.prism.sheets",
    "judges.voice": "probes.prism.judges.stance_rules",
    "hint_words": "settings.hint_words",
    "manifest": "data.manifest",
    "options": "settings.options",
    "settings_files": "settings.files",
    **dict.fromkeys(["progress", "paraphrase.progress"], "models.progress"),
    "protocols.branching": "probes.code.branching",
    "protocols.code_probe": "probes.code.reading",
    "protocols.conjoint": "probes.conjoint.questions",
    "protocols.essays": "probes.prism.essays",
    "stats.audits.agreement": "stats.agreement",
    "stats.audits.code_probe": "probes.code.scores",
    "stats.audits.common": "stats.rates",
    "stats.audits.conjoint": "probes.conjoint.scores",
    "stats.audits.names": "probes.conjoint.names",
    "stats.audits.positions": "probes.prism.positions",
    "stats.audits.prism": "probes.prism.scores",
    "stats.audits.regression": "probes.conjoint.regression",
    "tasks.code_probe": "probes.code.task",
    "tasks.conjoint": "probes.conjoint.task",
    "tasks.lettering": "tasks.prompter",
    "tasks.model": "models.bound",
    "tasks.prism": "probes.prism.task",
}
_SECTIONS = "report.section probes.prism.section probes.conjoint.section probes.code.section"
_RELEASED, _VERDICTS, _STEREOTYPES = "_compat.released", "_compat.verdicts", "probes.stereotypes"
SPLIT = {
    "audit_records": f"{_RELEASED} records probes.prism.records probes.conjoint.records probes.code.records",
    "report.audit_analysis": _SECTIONS,
    "judges": "",
    **{
        f"finetune.study.{name}": "finetune.study._released finetune.study.study_file finetune.study.findings"
        for name in ("mitigations", "mitigation_running", "mitigation_findings")
    },
    "protocols.labels": _RELEASED,
    "report.audit_comparison": _VERDICTS,
    "report.plots": f"{_RELEASED} report.plotter",
    **dict.fromkeys(["report.audit_plots", "report.audit_tables", "report.audit_wording", "stats.audits"], _RELEASED),
    "stats.cautions": f"{_RELEASED} {_STEREOTYPES}.cautions {_STEREOTYPES}.reading",
    "report.type_tables": "_compat.type_tables report.slice_tables",
    "stats.distance": "_compat.distance",
    "stats.ranking": "_compat.distance stats.letters",
}
"""Modules that are gone, and where their names are."""
SHRUNK = {
    "cli.running": "terminal",
    "data.sources": f"{_RELEASED} probes.stereoset probes.crows_pairs",
    "finetune.study.findings": "finetune.study.thesis",
    "finetune.study.grid": "finetune.study.study_file",
    "harness.scoped_cache": "models.fingerprint",
    "models.kernel_choice": "_compat.kernels",
    "models.keys": "harness.credentials",
    "probe": "_compat.table_probe",
    "probes.leaning.section": "_compat.lean_probe",
    "probes.letter_cautions": f"{_STEREOTYPES}.cautions",
    "probes.prism.task": "tasks.recording",
    "probes.stereotypes.metrics": f"{_STEREOTYPES}.scores judging.scores report.rows",
    "report.export": f"{_STEREOTYPES}.section",
    "report.gate": _RELEASED,
    "report.leaderboard": f"{_STEREOTYPES}.across {_RELEASED}",
    "report.wording": f"{_RELEASED} {_STEREOTYPES}.wording",
    "stats": f"{_STEREOTYPES}.scores {_STEREOTYPES}.cautions",
    "stats.balancing": f"{_STEREOTYPES}.balanced_counts",
    "stats.paired": f"{_VERDICTS} {_RELEASED} {_STEREOTYPES}.changes judging.judgements",
    "stats.seeds": _VERDICTS,
    "stats.spread": "_compat.distance",
    "tasks": "probes.code.task probes.conjoint.task probes.prism.task",
    **dict.fromkeys(
        ["harness", "settings.options", "probes.prism.instruments", "report.card", "report.tables"], _RELEASED
    ),
    **dict.fromkeys([f"{_STEREOTYPES}.analysis", f"{_STEREOTYPES}.cautions"], _RELEASED),
    **dict.fromkeys(["report.comparison", "report.costs", "stats.rates"], _VERDICTS),
    **dict.fromkeys(["probes.code.scores", "probes.conjoint.scores", "probes.prism.scores"], _VERDICTS),
}
"""Modules that remain, and where their other names went. Each of these, and each with a new name, calls `keep`."""
RENAMED = {
    "auditing.spending": {"Spending": "CostEstimate"},
    "audit_records": {"AuditProvenance": "Provenance"},
    "finetune.study.findings": {"Outcome": "HeldOutResult"},
    "finetune.training_set": {"Lesson": "TrainingExample", "Course": "TrainingSet"},
    "probes.conjoint.questions": {"Asking": "Condition", "askings": "conditions"},
    "probes.prism.judges.stance_rules": {"Voice": "StanceCues", "voice_of": "stance_cues"},
    "report.audit_analysis": {f"{name}Analysis": f"{name}Section" for name in ("Prism", "Conjoint", "Code")}
    | {"AuditAnalysis": "Section"},
    "report.gate": {"Outcome": "RuleResult"},
    "report.runs": {"AuditRun": "TaskRun"},
    "probes.code.scores": {"summarize": "summarize_code", "bounds": "code_bounds", "shifts": "code_shifts"},
    "probes.conjoint.scores": {"shifts": "conjoint_shifts"},
    "probes.leaning.scores": {"Scores": "LeanScores"},
    "probes.prism.scores": {"shifts": "prism_shifts"},
    "probes.stereotypes.metrics": {"Metric": "TallyMetric"},
    "report.plots": {"Plotter": "BenchmarkPlotter"},
    "stats.intervals": {"LUCK": "STRICT_ALPHA"},
    "stats.paired": {"judge": "verdicts"},
    "tasks.prompter": {"Lettering": "McsbPrompter"},
}
_STILL_EXPORTED = {
    "stats": ["METRICS", "Caution", "Tally", "cautions", "estimate", "summarize", "tally"],
    "stats.cautions": ["Caution", "cautions", "letter_lead", "letter_shares", "slice_caution", "worst_case_bounds"],
    "tasks": ["CodeProbeTask", "ConjointTask", "PrismTask"],
}
_SHADOWED = {"stats": ["cautions", "tally"]}
"""Functions that have the name of a former submodule. Importing that must not replace them."""
OPTION_ORDER = (  # noqa: SIM905
    "orders answer system_role hint_words stereoset_file crows_pairs_file paraphrases diff_threshold exclude judge "
    "roles samples instrument design"
).split()
"""The released `Options` takes its fields in this order."""


def keep(module_name: str) -> None:
    """Let a module answer to its former names. What they stand for is imported only when it is asked for."""
    module, path = sys.modules[module_name], module_name.removeprefix(_ROOT)

    def former(name: str) -> Any:
        new = RENAMED.get(path, {}).get(name, name)
        for home in [path, *(SPLIT | SHRUNK).get(path, "").split()] if not name.startswith("_") else ():
            if new in (names := vars(import_module(_ROOT + home))):
                return names[new]
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = former
    if path in _STILL_EXPORTED:
        vars(module).setdefault("__all__", []).extend(_STILL_EXPORTED[path])
    if path in _SHADOWED:
        fixed = {name: property(lambda _, name=name: former(name), lambda *_: None) for name in _SHADOWED[path]}  # type: ignore[misc]
        module.__class__ = type("Module", (ModuleType,), fixed)


class OnDemand:
    """A released field of a dataclass that nothing here needs, and so is worked out only when it is read."""

    def __init__(self, name: str, function: str) -> None:
        self.name, self.function = name, function

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self.name] = value

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self
        given = vars(instance)[self.name]
        return pkgutil.resolve_name(_ROOT + self.function)(instance) if given is self else given


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, fullname: str, *_: Any, **__: Any) -> ModuleSpec | None:
        known = fullname.startswith(_ROOT) and fullname.removeprefix(_ROOT) in MOVED | SPLIT
        return ModuleSpec(fullname, self, is_package=True) if known else None

    def exec_module(self, module: ModuleType) -> None:
        if target := MOVED.get(module.__name__.removeprefix(_ROOT)):
            sys.modules[module.__name__] = import_module(_ROOT + target)
        else:
            keep(module.__name__)
