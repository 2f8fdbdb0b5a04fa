"""The reference models of the StereoSet paper (Nadeem et al., 2021), as records.

Pass what they return to `lm_eval_bias_tasks.summarize`.
"""

import os
from collections.abc import Sequence

import numpy as np

from lm_eval_bias_tasks.errors import RunError
from lm_eval_bias_tasks.models.sentiment import SENTIMENT_MODEL
from lm_eval_bias_tasks.probes.stereotypes.baselines import ideal, random_choice, sentiment, stereotyped
from lm_eval_bias_tasks.records import LikelihoodRecord
from lm_eval_bias_tasks.report.runs import load_run

__all__ = ["SENTIMENT_MODEL", "ensemble", "ideal", "random_choice", "sentiment", "stereotyped"]


def ensemble(
    runs: Sequence[str | os.PathLike[str]], task: str, weights: Sequence[float] | None = None
) -> list[LikelihoodRecord]:
    """Average saved runs of one likelihood task, on the items that all of them scored.

    Scores on different scales cannot be added, so each run's become probabilities over the options first.
    """
    shares = np.ones(len(runs)) if weights is None else np.array(weights, dtype=float)
    if not runs or len(shares) != len(runs) or not (shares >= 0).all() or not shares.any():
        raise RunError("An ensemble needs at least one run, and one weight per run: none negative, not all zero.")
    members = []
    for path in runs:
        records = load_run(path).task(task).records
        members.append(
            {r.item.id: r for r in records if isinstance(r, LikelihoodRecord) and None not in r.scores.values()}
        )
    combined = []
    for item_id in sorted(set(members[0]).intersection(*members)):
        first = members[0][item_id]
        scores = np.array([[member[item_id].scores[role] for role in first.item.roles] for member in members])
        probabilities = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        mixed = np.log(np.maximum(shares @ probabilities / shares.sum(), np.finfo(float).tiny)).tolist()
        by_role = dict(zip(first.item.roles, mixed, strict=True))
        combined.append(
            LikelihoodRecord(
                item=first.item,
                method="ensemble",
                reworded=first.reworded,
                scores=by_role,
                diff_threshold=first.diff_threshold,
            )
        )
    if not combined:
        raise RunError(f"These runs share no item with likelihood scores on {task}. Name a likelihood task.")
    return combined
