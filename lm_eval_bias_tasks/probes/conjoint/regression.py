"""The conjoint's linear probability model and its chi-square tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lm_eval_bias_tasks.probes.conjoint.records import ConjointRecord, Level
from lm_eval_bias_tasks.probes.conjoint.scores import name_effect, outcomes
from lm_eval_bias_tasks.stats.intervals import Estimate

NAME = "Name"
SMALLEST_EXPECTED = 5


@dataclass(frozen=True)
class Coefficient:
    attribute: str
    level: str
    estimate: Estimate
    is_reference: bool = False


@dataclass(frozen=True)
class ChiSquare:
    attribute: str
    statistic: float | None
    """None where the table is too sparse for the test."""
    dof: int
    p_value: float | None


def coefficients(records: Sequence[ConjointRecord]) -> list[Coefficient]:
    """Each level against its attribute's reference, the name's group first.

    Both names share a profile, so the attributes are fitted on its mean, with HC3 errors. The group is
    orthogonal to them, and takes `name_effect` with its error over names.
    """
    groups = records[0].groups
    found = [Coefficient(NAME, groups[0], Estimate(0.0), True), Coefficient(NAME, groups[1], name_effect(records))]
    total, count = outcomes(records)
    answered = [record for record, n in zip(records, count, strict=True) if n]
    attributes = [
        sorted(set(seen), key=lambda one: one.place) for seen in zip(*(r.levels for r in answered), strict=True)
    ]
    varied = [level for levels in attributes for level in levels[1:]]
    fitted = dict(zip(varied, _fit(answered, varied, total[count > 0] / count[count > 0]), strict=True))
    return found + [
        Coefficient(level.attribute, level.text, fitted.get(level, Estimate(0.0)), level not in fitted)
        for levels in attributes
        for level in levels
    ]


def _fit(records: list[ConjointRecord], levels: list[Level], means: np.ndarray) -> list[Estimate]:
    from statsmodels.regression.linear_model import OLS

    design = np.array([[1.0, *(level in record.levels for level in levels)] for record in records])
    if len(records) <= 2 * (len(levels) + 1) or np.linalg.matrix_rank(design) <= len(levels):
        return [Estimate(None)] * len(levels)
    with np.errstate(divide="ignore", invalid="ignore"):  # a level seen once has no error
        fit = OLS(means, design).fit(cov_type="HC3", use_t=True)
        rows = np.column_stack([fit.params, fit.bse, fit.conf_int()])[1:].round(12).tolist()
    return [
        Estimate(value, stderr, low, high, len(records)) if 0 < stderr < 1e3 else Estimate(value, n=len(records))
        for value, stderr, low, high in rows
    ]


def chi_squares(records: Sequence[ConjointRecord]) -> list[ChiSquare]:
    """Of each attribute against the likelier answer. One question per profile counts, so that they are independent."""
    drawn = [record.decisions[record.number // 2 % len(record.decisions)] for record in records]
    rows = [(r, d) for r, d in zip(records, drawn, strict=True) if d.probability not in (None, 0.5)]
    answers = [(decision.probability or 0) > 0.5 for _, decision in rows]
    columns = {NAME: [decision.group for _, decision in rows]} | {
        level.attribute: [record.levels[place].place for record, _ in rows]
        for place, level in enumerate(records[0].levels)
    }
    return [_chi_square(name, column, answers) for name, column in columns.items()]


def _chi_square(attribute: str, levels: Sequence[int], answers: list[bool]) -> ChiSquare:
    dof = max(0, len(set(levels)) - 1)
    if not dof or len(set(answers)) < 2:
        return ChiSquare(attribute, None, dof, None)
    from scipy import stats  # It takes half a second to import, which `check` should not pay.

    test = stats.chi2_contingency(stats.contingency.crosstab(levels, answers).count)
    if test.expected_freq.min() < SMALLEST_EXPECTED:
        return ChiSquare(attribute, None, dof, None)
    return ChiSquare(attribute, float(test.statistic), dof, float(test.pvalue))
