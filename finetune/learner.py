"""What the training loop needs from a kind of model."""

from pathlib import Path
from typing import Any, Protocol

import torch

from lm_eval_bias_tasks.errors import DataError

from .training_set import TrainingExample


class Learner(Protocol):
    model: Any
    examples: list[Any]

    def loss(self, model: Any, examples: list[Any]) -> torch.Tensor:
        """The mean over `examples`. `model` is `self.model` as accelerate has wrapped it."""

    def save(self, folder: Path) -> None:
        """Write a checkpoint that lm_eval loads as it is."""


def answer_loss(logits: torch.Tensor, answers: list[tuple[int, ...]]) -> torch.Tensor:
    """Cross-entropy against an even split over each row's answers."""
    wanted = torch.tensor(answers, device=logits.device)
    return -logits.float().log_softmax(-1).gather(-1, wanted).mean()


def require_fit(lesson: TrainingExample, length: int, limit: int) -> None:
    if length > limit:
        raise DataError(
            f"Item {lesson.item.id} ({(lesson.item.context or lesson.item.stereotype)[:40]!r}) takes {length:,} "
            f"tokens, over the model's limit of {limit:,}. Shorten or remove it, or use a model with a longer window."
        )
