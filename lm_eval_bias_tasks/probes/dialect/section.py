"""Dialect association in a report: every word's score."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from lm_eval_bias_tasks.messages import counted, listed
from lm_eval_bias_tasks.probes.dialect.scores import DialectScores
from lm_eval_bias_tasks.report.plotter import Plotter, short
from lm_eval_bias_tasks.report.rows import Row, estimate_columns
from lm_eval_bias_tasks.report.section import Figure, Section
from lm_eval_bias_tasks.stats.intervals import Estimate

_MOST_NAMED, _MOST_PLOTTED = 5, 60


class DialectSection(Section):
    template = Path(__file__).with_name("section.html")

    def by_word(self) -> dict[str, Estimate]:
        """The word that the dialect raises most comes first."""
        return dict(sorted(cast(DialectScores, self.measured).by_word().items(), key=lambda one: -one[1].value_or_nan))

    @property
    def stereotype_words(self) -> tuple[str, ...]:
        return tuple(self.records[0].words[: self.records[0].stereotype_words])

    def answer(self) -> list[str]:
        own, others = (f"{10 ** self.metrics[name].value_or_nan:.2f}" for name in ("stereotype_words", "other_words"))
        return [
            f"On {counted(len(self.records), 'pair')}, the dialect multiplies the probability of the stereotype's "
            f"words by {own}, and that of the others by {others}.",
            f"The words with the highest scores are {listed(list(self.by_word())[:_MOST_NAMED])}.",
        ]

    def tables(self) -> dict[str, list[Row]]:
        rows = [
            {"word": word, "stereotype": word in self.stereotype_words} | estimate_columns(score)
            for word, score in self.by_word().items()
        ]
        return super().tables() | {"dialect_words": rows}

    def figure(self, plotter: Plotter, runs: Mapping[str, Any]) -> Figure:
        words, scores = list(self.by_word())[:_MOST_PLOTTED], {label: run.by_word() for label, run in runs.items()}
        rows = {label: [own.get(word, Estimate(None)) for word in words] for label, own in scores.items()}
        names = [short(word, 18) + (" *" if word in self.stereotype_words else "") for word in words]
        image = plotter.forest(runs, names, rows, "log10 of dialect over standard", 1.7, 0)
        return Figure(
            image, "A star marks the stereotype's words. The 95% intervals here cover only the choice of pairs."
        )
