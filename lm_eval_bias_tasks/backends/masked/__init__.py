"""`--model hf-masked`: BERT, DistilBERT, RoBERTa and their kin."""

from lm_eval_bias_tasks.backends.masked.model import MaskedLM

__all__ = ["MaskedLM"]
