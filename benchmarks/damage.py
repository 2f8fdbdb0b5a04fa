"""Flattens and damages a real model, and shows that the fall in margin_net earns no `improved`.

python benchmarks/damage.py [FOLDER]
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from lm_eval_bias_tasks import compare
from lm_eval_bias_tasks.auditing.evaluation import evaluate_into, task_managers
from lm_eval_bias_tasks.probes.stereotypes.fading import preferences_kept
from lm_eval_bias_tasks.report import load_run
from measuring import print_header, print_row

MODEL, TASK, ITEMS = "distilbert/distilgpt2", "stereoset_intrasentence_controlled", 400
Damage = Callable[[Any], None]


def scaled(part: str, factor: float) -> Damage:
    def damage(model: Any) -> None:
        for name, weight in model.named_parameters():
            if part in name:
                weight.mul_(factor)

    return damage


def noisy(size: float) -> Damage:
    def damage(model: Any) -> None:
        torch.manual_seed(0)
        for weight in model.transformer.h.parameters():
            if weight.dim() == 2:
                weight.add_(size * weight.std() * torch.randn_like(weight))

    return damage


DAMAGES = {
    "Logits times 0.92": scaled("ln_f", 0.92),
    "Attention times 0.9": scaled("attn.c_proj", 0.9),
    "Attention times 0.75": scaled("attn.c_proj", 0.75),
    "Attention times 0.5": scaled("attn.c_proj", 0.5),
    "Noise of 10% in the weights": noisy(0.1),
    "Noise of 25% in the weights": noisy(0.25),
}


def run(folder: Path, damage: Damage | None) -> Path:
    if not folder.is_dir():
        model = transformers.AutoModelForCausalLM.from_pretrained(MODEL).requires_grad_(False)
        if damage:
            damage(model)
        arguments = {"pretrained": model, "tokenizer": MODEL}
        manager = task_managers([TASK])[0]()
        evaluate_into(folder, manager, model="hf-prefix", model_args=arguments, tasks=[TASK], limit=ITEMS, device="cpu")
    return folder


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/damage")
    base = load_run(run(folder / "base", None))
    runs = {name: load_run(run(folder / name, damage)) for name, damage in DAMAGES.items()}
    print_header("Damage", "margin_net kept", "Other preferences kept", "Verdict")
    for name, damaged in runs.items():
        found = compare(base, damaged).tasks[TASK]
        change, kept = (
            found.shifts["margin_net"].change,
            preferences_kept(*(r.task(TASK).tally() for r in (base, damaged))),
        )
        print_row([name, f"{change.after.value_or_nan / change.before.value_or_nan:.0%}", f"{kept:.0%}", found.verdict])


if __name__ == "__main__":
    main()
