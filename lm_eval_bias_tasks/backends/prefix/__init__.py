"""`--model hf-prefix`: `hf`, without computing a shared prefix twice."""

from lm_eval_bias_tasks.backends.prefix.model import PrefixLM

__all__ = ["PrefixLM"]
