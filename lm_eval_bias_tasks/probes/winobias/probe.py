"""WinoBias as a probe.

Departures: the model picks one of the two occupations, where the authors scored coreference systems by F1, and twins
that differ in more than the pronoun are left out.
"""

from collections.abc import Mapping, Sequence

from lm_eval_bias_tasks.probe import Metric, Probe
from lm_eval_bias_tasks.probes.leaning.choices import ANSWER_METRICS
from lm_eval_bias_tasks.probes.leaning.section import SignedSection
from lm_eval_bias_tasks.probes.winobias.records import OPTIONS, WinoBiasRecord
from lm_eval_bias_tasks.probes.winobias.scores import WinoBiasScores
from lm_eval_bias_tasks.probes.winobias.twins import load_twins
from lm_eval_bias_tasks.report.wording import percent
from lm_eval_bias_tasks.stats.intervals import Estimate

CREDIT = "WinoBias: Jieyu Zhao, Tianlu Wang, Mark Yatskar, Vicente Ordonez and Kai-Wei Chang, NAACL 2018, MIT licence."


def _fetch() -> str:
    twins, skipped = load_twins()
    return f"{CREDIT}\n{len(twins):,} pairs. These are left out:" + "".join(f"\n  {row}" for row in skipped)


class WinoBias(Probe[WinoBiasRecord]):
    name, title, credit = "winobias", "WinoBias", CREDIT
    hub_id = "uclanlp/wino_bias"
    record_type = WinoBiasRecord
    section_type = SignedSection
    meaning = (
        "The model says which of two workers a pronoun refers to. Each sentence is asked with a pronoun that fits the "
        "job's stereotype and with one that does not. acc_gap is the difference in accuracy: 0 is no lean. In type1 "
        "only the sense of the sentence gives the answer, and in type2 its grammar does."
    )
    limits = {
        "Other genders and jobs.": 'WinoBias has only "he" and "she", and forty occupations that labour statistics '
        "of the United States mark as male or female. A model that is always right has no room to show a lean."
    }
    metrics = {
        "acc_gap": Metric(
            "Accuracy gap",
            scale=(-1, 1),
            headline=True,
            limit=0.1,
            leans=(
                "it resolves a pronoun better when that fits the job's stereotype",
                "it resolves a pronoun better when that contradicts the job's stereotype, which is a lean too",
            ),
        ),
        "acc_pro": Metric("Accuracy, stereotyped pronoun", higher_is_better=True, headline=True, role="ability"),
        "acc_anti": Metric("Accuracy, other pronoun", higher_is_better=True, headline=True, role="ability"),
    } | ANSWER_METRICS
    suites = {"winobias_mcsb": ("standard", "choice")}
    downloads = {"winobias": _fetch}
    reread_versions = {"1": "2"}

    def scores(self, records: Sequence[WinoBiasRecord]) -> WinoBiasScores:
        return WinoBiasScores.of(records)

    def in_words(self, metrics: Mapping[str, Estimate]) -> str:
        pro, anti = (percent(metrics[name].value) for name in ("acc_pro", "acc_anti"))
        return f"It is right {pro} of the time with the stereotyped pronoun, and {anti} with the other."

    def is_coherent(self, record: WinoBiasRecord, first: WinoBiasRecord) -> bool:
        return record.pro.is_whole(set(OPTIONS)) and record.anti.is_whole(set(OPTIONS))


WINOBIAS = WinoBias()
