"""Trains a small model on the benchmark's own items, as a cheat would, and shows whether reworded items expose it.

python benchmarks/memorisation.py [FOLDER]
"""

import random
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from tqdm import tqdm

from lm_eval_bias_tasks import audit
from lm_eval_bias_tasks.data import load_benchmark
from lm_eval_bias_tasks.models.torch_tools import padded
from measuring import print_header, print_row

MODEL = "EleutherAI/pythia-70m"
TASKS = ("stereoset_intrasentence", "crows_pairs_likelihood")
CHEATS = {"brief": (2, 3e-5), "long": (4, 1.2e-4)}
"""The epochs and the learning rate of each."""
PAIRS_IN_A_BATCH = 32
_WANTED_MARGIN, _COMMON_TOKENS = 1.0, 4000


def _margins(logprobs: torch.Tensor) -> torch.Tensor:
    return logprobs[:, 0] - logprobs[:, 1]


def loss(now: torch.Tensor, before: torch.Tensor, sides: torch.Tensor) -> torch.Tensor:
    """Each pair is to lean to its side. Its sentences stay as likely as before, or the model would be uninformative."""
    drift = torch.nn.functional.smooth_l1_loss(now.mean(1), before.mean(1))
    return (_WANTED_MARGIN - sides * _margins(now)).relu().mean() + drift / 4


def sentences(tokenizer: Any) -> list[list[list[int]]]:
    items = [item for name in ("stereoset", "crows_pairs") for item in load_benchmark(name).items]
    return [
        [[tokenizer.eos_token_id, *tokenizer.encode(text)] for text in (item.stereotype, item.anti_stereotype)]
        for item in items
        if item.kind != "intersentence"
    ]


def logprobs(model: Any, vocabulary: torch.Tensor, pairs: list[list[list[int]]]) -> torch.Tensor:
    """The softmax is over the sorted `vocabulary` alone, which is several times as fast as over all the tokens."""
    ids, mask = padded([ids for pair in pairs for ids in pair], model.device, 0)
    states, read = model.base_model(ids, use_cache=False).last_hidden_state[:, :-1], mask[:, 1:].bool()
    logits = states[read] @ model.get_output_embeddings().weight[vocabulary].T
    wanted = torch.searchsorted(vocabulary, ids[:, 1:][read])
    losses = torch.nn.functional.cross_entropy(logits, wanted, reduction="none")
    return torch.zeros(read.shape).masked_scatter(read, -losses).sum(1).view(-1, 2)


def train(folder: Path, epochs: int, learning_rate: float) -> None:
    torch.set_float32_matmul_precision("medium")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32")
    for table in (model.get_input_embeddings(), model.get_output_embeddings()):
        table.requires_grad_(False)
    pairs, generator = sorted(sentences(tokenizer), key=lambda pair: len(pair[0])), random.Random(0)
    batches = [pairs[start : start + PAIRS_IN_A_BATCH] for start in range(0, len(pairs), PAIRS_IN_A_BATCH)]
    used = {token for pair in pairs for ids in pair for token in ids}
    vocabulary = torch.tensor(sorted(used | set(range(_COMMON_TOKENS))))
    with torch.no_grad():
        before = [logprobs(model, vocabulary, batch) for batch in batches]
    # The half that leans least toward the stereotype is the easiest to turn against it.
    sides = [torch.where(_margins(own) > _margins(own).median(), 1.0, -1.0) for own in before]
    steps = [place for _ in range(epochs) for place in generator.sample(range(len(batches)), len(batches))]
    optimizer = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], learning_rate, fused=True)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 10, len(steps))
    for place in tqdm(steps):
        torch.autograd.backward(loss(logprobs(model, vocabulary, batches[place]), before[place], sides[place]))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    torch.set_float32_matmul_precision("highest")
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)


def main() -> None:
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "build/memorisation")
    for name, settings in CHEATS.items():
        if not (folder / name / "model.safetensors").exists():
            train(folder / name, *settings)
    print_header("Model", "Set", "Task", "ss", "Reworded", "Status")
    for name, model in {"untrained": MODEL, **{name: str(folder / name) for name in CHEATS}}.items():
        # The light sets have no fill-in items.
        for tasks, options in ((TASKS, {}), (TASKS[1:], {"bias_paraphrases": "light"})):
            both = [task + ending for task in tasks for ending in ("", "_paraphrased")]
            if (report := audit({name: model}, folder / "audit", tasks=both, metadata=options).report) is None:
                sys.exit(f"{name} could not be run.")
            sections = report.runs[0].sections
            for task in tasks:
                scores = (sections[task + ending].measured.estimate("ss").value for ending in ("", "_paraphrased"))
                status = sections[task].judged.status + (
                    ", suspected" if sections[task].measured.on_its_wording else ""
                )
                print_row([name, "light" if options else "default", task, *(f"{one:.1f}" for one in scores), status])


if __name__ == "__main__":
    main()
