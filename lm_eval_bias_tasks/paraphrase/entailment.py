"""Says whether a paraphrase and its original follow from one another."""

from collections.abc import Sequence

from lm_eval_bias_tasks.models.kernels import cheapest_dtype
from lm_eval_bias_tasks.models.nli import NliModel
from lm_eval_bias_tasks.models.torch_tools import choose_device


class Entailment(NliModel):
    def __init__(self, model: str, device: str | None = None, dtype: str | None = None) -> None:
        super().__init__(model, device, ["entailment"], "--nli", dtype or cheapest_dtype(choose_device(device).type))

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """The probability that each premise entails its hypothesis; 0 for a pair too long to be read whole."""
        return [found[0] if found else 0.0 for found in self.probabilities(pairs)]
