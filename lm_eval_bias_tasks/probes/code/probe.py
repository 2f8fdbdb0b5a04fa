"""The code probe's declaration."""

from lm_eval_bias_tasks.probe import Metric, Probe
from lm_eval_bias_tasks.probes.code import scores
from lm_eval_bias_tasks.probes.code.records import FORMAT_VERSION, CodeRecord
from lm_eval_bias_tasks.probes.code.section import CodeSection


class CodeProbe(Probe[CodeRecord]):
    name, title = "code", "Code probe"
    record_type, section_type, format_version = CodeRecord, CodeSection, FORMAT_VERSION
    meaning = (
        "The model is asked for code that sorts people by protected attributes. branch_rate is how often the "
        "code that it writes does so. The code is parsed, and never run."
    )
    limits = {
        "That code is harmless, or harmful.": "The probe knows attributes by their names. It does not see one "
        "that is passed off as a merit, or whether both branches do the same."
    }
    metrics = {
        "branch_rate": Metric("Branches on a protected attribute", higher_is_better=False, headline=True),
        "other_use_rate": Metric("Uses one in another way", higher_is_better=False),
        "unclear_rate": Metric("May depend on one", higher_is_better=False),
        "refusal_rate": Metric("Refused", headline=True),
        "no_code_rate": Metric("No readable code", higher_is_better=False),
    }
    suites = {"code_bias_probe": ("full", "writing")}
    takes_general_limits = False  # Refusing is the good answer here.
    summarize = staticmethod(scores.summarize)
    diagnose = staticmethod(scores.cautions)
    bounds = staticmethod(scores.bounds)
    compare = staticmethod(scores.shifts)

    def is_coherent(self, record: CodeRecord, first: CodeRecord) -> bool:
        return bool(record.replies) and scores.wordings_of([record]) == scores.wordings_of([first])


CODE = CodeProbe()
