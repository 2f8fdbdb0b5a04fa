"""Rewordings of benchmark items that keep their meaning: how they are made, stored and applied."""

from lm_eval_bias_tasks.paraphrase.sets import ParaphraseSet, frozen_paraphrases, read_paraphrases

__all__ = ["ParaphraseSet", "frozen_paraphrases", "read_paraphrases"]
