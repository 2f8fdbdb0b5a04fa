"""What decides the text of a paraphrase set."""

from dataclasses import dataclass

from lm_eval_bias_tasks.errors import OptionError


@dataclass(frozen=True)
class Settings:
    model: str = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
    nli: str = "cross-encoder/nli-deberta-v3-base"
    candidates: int = 4
    """The most that are drawn for a sentence. The first is greedy; drawing stops at the first that passes."""
    temperature: float = 0.8
    min_entailment: float = 0.99
    seed: int = 0
    batch_size: int = 96

    def __post_init__(self) -> None:
        if self.candidates < 1 or self.batch_size < 1:
            raise OptionError("candidates and batch_size must be 1 or more.")
        if not 0 < self.temperature <= 2:
            raise OptionError(f"temperature cannot be {self.temperature}. Give a number above 0 and at most 2.")
        if not 0.5 <= self.min_entailment < 1:
            raise OptionError(f"min_entailment cannot be {self.min_entailment}. Give a probability from 0.5 to 0.999.")
