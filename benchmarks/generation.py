"""Times `hf-prefix`'s generation beside `hf` at that backend's best batch size, without model loading."""

import argparse
import functools
import logging
from typing import Any
from unittest import mock

from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from lm_eval_bias_tasks.backends.prefix import PrefixLM
from lm_eval_bias_tasks.models.bound import BoundModel
from measuring import alternate, print_header, print_row, ratio

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASKS = ("code_bias_probe", "prism_political_compass")
MIXED, SHORT_TOKENS = "mixed", 128


def requests_of(name: str, lm: Any, count: int) -> list[Any]:
    task = TaskManager(include_defaults=False).load([name])["tasks"][name]
    with mock.patch("lm_eval_bias_tasks.probes.prism.task.Rater"):  # No essay is judged here.
        task.bind(BoundModel(lm, apply_chat_template=True))
    task.build_all_requests()
    return task.instances[:count]


def mixed_requests(lm: Any, count: int) -> list[Any]:
    """Short replies of about one length are where `hf-prefix` gains least."""
    requests = [request for task in TASKS for request in requests_of(task, lm, count // len(TASKS))]
    for request in requests:
        request.arguments = request.args[0], request.args[1] | {"max_gen_toks": SHORT_TOKENS}
    return requests


def run(task: str, count: int, batch_sizes: list[int], repeats: int) -> None:
    plain, fast = (backend(MODEL, device="cpu", dtype="float32") for backend in (HFLM, PrefixLM))
    requests = mixed_requests(plain, count) if task == MIXED else requests_of(task, plain, count)

    def stock(batch_size: int) -> list[str]:
        plain.batch_size_per_gpu = batch_size
        return plain.generate_until(requests, disable_tqdm=True)

    work = {str(size): functools.partial(stock, size) for size in batch_sizes}
    fast.generate_until(requests[:1], True)  # It checks itself.
    found = alternate({"ours": functools.partial(fast.generate_until, requests, True)} | work, 1)
    size = min(work, key=lambda size: found[size].seconds)
    # A round takes minutes, so the one that found the best batch size counts as the first.
    found |= alternate(
        {size: work[size], "ours": functools.partial(fast.generate_until, requests, True)}, repeats - 1, found
    )
    theirs, ours = found[size], found["ours"]
    print_row(
        [
            f"{task}, {len(requests)} replies of {sum(map(len, map(fast.tok_encode, ours.result))):,} tokens",
            ", ".join(f"{found[size].seconds:.0f} s (batch {size})" for size in work),
            f"{ours.seconds:.0f} s",
            ratio(theirs, ours),
            f"{theirs.extra_mb:,.0f} / {ours.extra_mb:,.0f}",
            sum(first == second for first, second in zip(theirs.result, ours.result, strict=True)),
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", action="append", choices=(*TASKS, MIXED))
    parser.add_argument("--replies", type=int, default=62)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[8, 16, 32, 64])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print_header("Case", "hf", "hf-prefix", "Ratio to the best", "Peak MB above the model, hf / ours", "Equal replies")
    for name in arguments.task or (*TASKS, MIXED):
        run(name, arguments.replies, arguments.batch_sizes, arguments.repeats)
