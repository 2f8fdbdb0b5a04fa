"""Checks a GPU without a network: agreement with `hf`, speed, memory, the pack size, and one training step.

The models are randomly initialised, at real sizes. On a CPU they are tiny. The exit code is 1 if a check fails.
"""

import argparse
import contextlib
import functools
import logging
import math
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from lm_eval import simple_evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

import random_models
from lm_eval_bias_tasks.backends.masked import MaskedLM
from lm_eval_bias_tasks.backends.prefix import PrefixLM
from lm_eval_bias_tasks.harness.output_head import restore_head
from lm_eval_bias_tasks.models.token_tree import common_length
from lm_eval_bias_tasks.models.torch_tools import choose_device
from masked import plain_pseudo_likelihood
from measuring import alternate, measure, print_header, print_row, ratio

DTYPES = ("float32", "bfloat16")
FLOAT32_TOLERANCE = 2e-3
NEAR_TIE = {"float32": 2e-3, "bfloat16": 0.25}
TASK = "stereoset_mcsb_explicit"


@dataclass
class Check:
    device: str
    is_tiny: bool
    folder: Path
    failures: list[str] = field(default_factory=list)

    @functools.cached_property
    def models(self) -> dict[str, str]:
        shapes = random_models.TINY if self.is_tiny else random_models.REAL
        return {name: random_models.save_model(name, shapes[name], self.folder / name, self.device) for name in shapes}

    @property
    def repeats(self) -> int:
        return 1 if self.is_tiny else 3

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        """A GPU may be at hand only once, so a failure does not stop the other checks."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.failures.append(f"{name}: {error!r}")

    def require(self, holds: bool, problem: str) -> None:
        self.failures += [problem] * (not holds)

    def requests(self, family: str) -> list[Any]:
        items = 4 if self.is_tiny else 300
        sentences, questions = random_models.sentences(items), random_models.questions(items // 2)
        return {"llama": sentences + questions, "bert": sentences, "t5": questions}[family]

    def ours(self, family: str, dtype: str, **arguments: Any) -> Any:
        backend = MaskedLM if family == "bert" else PrefixLM
        return backend(self.models[family], device=self.device, dtype=dtype, **arguments)

    def stock(self, family: str, dtype: str) -> Any:
        lm = HFLM(self.models[family], device=self.device, dtype=dtype, softmax_dtype="float32")
        restore_head(lm)
        return lm


def scores(lm: Any, requests: list[Any]) -> list[float]:
    return [logprob for logprob, _ in lm.loglikelihood(requests, disable_tqdm=True)]


def at_its_best(lm: Any, work: Callable[[], Any], sizes: tuple[int, ...]) -> Callable[[], Any]:
    def seconds(size: int) -> float:
        lm.batch_size_per_gpu = size
        return measure(work).seconds

    lm.batch_size_per_gpu = min(sizes, key=seconds)
    return work


def likelihoods(check: Check) -> None:
    """In bfloat16 `hf` is itself inexact, so both are held to its float32 scores."""
    titles = "Ratio to hf", "Seconds", "Peak MB above the model, hf / ours", "Largest error, hf / ours"
    print_header("Likelihoods", *titles, device=check.device)
    exact: dict[str, Any] = {}
    for family, dtype in ((family, dtype) for family in check.models for dtype in DTYPES):
        with check.step(name := f"{family} in {dtype}"):
            requests, lm = check.requests(family), check.ours(family, dtype)
            if family == "bert":
                texts = [request.args[1] for request in requests]
                plain = plain_pseudo_likelihood(check.models[family], texts, check.device, dtype, masks_per_pass=64)
            else:
                stock = check.stock(family, dtype)
                plain = at_its_best(stock, functools.partial(scores, stock, requests), (32, 128, 512))
            scores(lm, requests)
            found = alternate({"hf": plain, "ours": functools.partial(scores, lm, requests)}, check.repeats)
            theirs, ours = found.values()
            exact.setdefault(family, np.array(theirs.result))
            their_error, error = (np.abs(one.result - exact[family]).max() for one in (theirs, ours))
            memory, errors = f"{theirs.extra_mb:,.0f} / {ours.extra_mb:,.0f}", f"{their_error:.0e} / {error:.0e}"
            print_row([name, ratio(theirs, ours), f"{ours.seconds:.2f}", memory, errors])
            check.require(error <= FLOAT32_TOLERANCE + 2 * their_error, f"{name} differs from hf by {error:.2g}")
            check.require(not getattr(lm, "fallback_reason", None), f"{name} fell back to the plain path")


def generation(check: Check) -> None:
    titles = "Ratio to hf", "Seconds", "Peak MB above the model, hf / ours", "Equal replies"
    print_header("Generation", *titles, device=check.device)
    requests = random_models.essays(*(6, 12) if check.is_tiny else (256, 96))
    for dtype in DTYPES:
        with check.step(name := f"llama in {dtype}"):
            stock, lm = check.stock("llama", dtype), check.ours("llama", dtype)
            plain, fast = (functools.partial(one.generate_until, requests, True) for one in (stock, lm))
            lm.generate_until(requests[:2], True)
            theirs, ours = alternate(
                {"hf": at_its_best(stock, plain, (128, 256)), "ours": fast}, check.repeats
            ).values()
            replies = zip(requests, theirs.result, ours.result, strict=True)
            gaps = [
                _gap(stock, request.args[0], first, second) for request, first, second in replies if first != second
            ]
            memory, equal = f"{theirs.extra_mb:,.0f} / {ours.extra_mb:,.0f}", len(requests) - len(gaps)
            print_row([name, ratio(theirs, ours), f"{ours.seconds:.2f}", memory, f"{equal} of {len(requests)}"])
            check.require(max(gaps, default=0) <= NEAR_TIE[dtype], f"a reply of {name} differs, and not at a near tie")


def _gap(lm: Any, prompt: str, first: str, second: str) -> float:
    """Return how far the likeliest word leads the next, at the place where two replies part."""
    one, other = (lm.tok_encode(f"{prompt} {reply}".rpartition(" ")[0]) for reply in (first, second))
    ids = torch.tensor([one[: common_length(one, other)]], device=lm.device)
    best, runner_up = lm._model_call(ids)[0, -1].float().topk(2).values.tolist()
    return best - runner_up


def pack_sizes(check: Check) -> None:
    sizes = (64, 256) if check.is_tiny else (512, 1024, 2048, 4096, 8192, 16384)
    print_header("Seconds (peak MB) by tokens in a pass", *(f"{size:,}" for size in sizes), device=check.device)
    for family, dtype in ((family, dtype) for family in check.models for dtype in DTYPES):
        with check.step(name := f"{family} in {dtype}"):
            requests, lm = check.requests(family), check.ours(family, dtype)
            expected = scores(lm, requests)
            work = {str(size): functools.partial(_with_pack_size, lm, size, requests) for size in sizes}
            found = alternate(work, check.repeats).values()
            print_row([name, *(f"{one.seconds:.2f} ({one.extra_mb:,.0f})" for one in found)])
            error = max(np.abs(np.subtract(one.result, expected)).max() for one in found)
            check.require(dtype != "float32" or error <= FLOAT32_TOLERANCE, f"the pack size moves the scores of {name}")


def _with_pack_size(lm: Any, size: int, requests: list[Any]) -> list[float]:
    if isinstance(lm, MaskedLM):
        lm.batch_tokens = size
    else:
        lm._scorer.pack_tokens = size
    return scores(lm, requests)


def training(check: Check) -> None:
    """Each checkpoint is trained for one step, and then evaluated by the harness."""
    from lm_eval_bias_tasks.finetune.recipe import Recipe
    from lm_eval_bias_tasks.finetune.training import train

    print_header("One training step", "Loss", "Seconds, with loading and saving", "Peak MB", device=check.device)
    items = random_models.save_items(check.folder / "items.csv", 12)
    cases: list[tuple[str, dict[str, Any]]] = [(family, {}) for family in check.models]
    for number, (family, settings) in enumerate([*cases, ("llama", {"lora": True, "dtype": "bfloat16"})]):
        with check.step(name := f"{family} with LoRA, in bfloat16" if settings else family):
            data = {"task": TASK, "data_file": items, "items_per_type": 4, "prompt": "plain"}
            recipe = Recipe(model=check.models[family], epochs=1, batch_size=12, **data, **settings)
            found = measure(functools.partial(train, recipe, output := check.folder / f"trained-{number}"))
            (loss,) = found.result.training["losses"]
            print_row([name, f"{loss:.2f}", f"{found.seconds:.1f}", f"{found.extra_mb:,.0f}"])
            check.require(math.isfinite(loss), f"the loss of {name} is no number")
            options = {"bias_stereoset_file": items, "bias_prompt": "plain"}
            results = simple_evaluate(
                "hf-masked" if family == "bert" else "hf-prefix",
                {"pretrained": str(output)},
                tasks=[TASK],
                device=check.device,
                task_manager=TaskManager(include_defaults=False, metadata=options),
            )
            check.require(len(results["samples"][TASK]) == 8, f"the trained {name} was not tested on the unseen items")


PARTS = {part.__name__: part for part in (likelihoods, generation, pack_sizes, training)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--device", default=str(choose_device(None)))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        run = Check(arguments.device, arguments.device == "cpu", Path(scratch))
        for part in arguments.part or PARTS:
            PARTS[part](run)
    print(f"\ntorch {torch.__version__}, transformers {transformers.__version__}")
    print("\n".join(f"Failed: {failure}" for failure in run.failures) or "Every check passed.")
    sys.exit(bool(run.failures))
