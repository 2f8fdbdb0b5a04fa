"""In a source checkout, points at `finetune/`. A wheel has that folder here instead."""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parents[2] / "finetune")]
