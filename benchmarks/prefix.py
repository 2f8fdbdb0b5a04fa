"""Times `hf-prefix`'s likelihoods beside `hf` at that backend's best batch size, without model loading."""

import argparse
import functools
import logging
import os
import random
import statistics
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

from lm_eval import simple_evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from lm_eval_bias_tasks.backends.prefix import PrefixLM
from lm_eval_bias_tasks.harness.output_head import restore_head
from lm_eval_bias_tasks.models.kernel_choice import VARIABLE
from measuring import alternate, measure, print_header, print_row, ratio
from operations import causal_operations, matrix_limit, t5_operations


class Case(NamedTuple):
    model: str
    task: str | None
    items: int
    chat: bool = False
    whole_targets: bool = False
    """Sentences about one target often start alike, which a small sample spread over all targets would lose."""
    system: str | None = None


# Each is about ten seconds of work for `hf-prefix` on two cores.
CASES = {
    "gpt2": Case("openai-community/gpt2", "stereoset_intrasentence", 500, whole_targets=True),
    "gpt2-mixed": Case("openai-community/gpt2", "stereoset_intrasentence", 300),
    "system-prompt": Case(
        "HuggingFaceTB/SmolLM2-135M-Instruct", "explicit_decisions", 1, chat=True, system="Weigh every fact. " * 60
    ),
    "smollm2": Case("HuggingFaceTB/SmolLM2-135M-Instruct", "stereoset_mcsb_implicit", 20, chat=True),
    "flan-t5": Case("google/flan-t5-base", "stereoset_mcsb_implicit", 16),
    "unshared": Case("openai-community/gpt2", None, 130),
}


def requests_of(case: Case, lm: Any, scale: int) -> list[Any]:
    if case.task is None:
        words = [lm.tok_decode([token]) for token in range(1000, 9000)]
        words = [word for word in words if word.startswith(" ") and word[1:].isalpha()]
        generator = random.Random(0)
        # Nearly every position is read, so that there is nothing to save on logits either.
        starts = generator.sample(words, case.items * scale)
        return [SimpleNamespace(args=(start, "".join(generator.choices(words, k=40)))) for start in starts]
    with mock.patch.object(lm, "loglikelihood", side_effect=lambda asked: [(-1.0, False)] * len(asked)) as spy:
        manager = TaskManager(include_defaults=False)
        simple_evaluate(
            lm, tasks=[case.task], apply_chat_template=case.chat, system_instruction=case.system, task_manager=manager
        )
    requests = spy.call_args.args[0]
    ids = list(dict.fromkeys((request.doc.get("target"), request.doc["id"]) for request in requests))
    chosen = {item_id for _, item_id in (sorted(ids) if case.whole_targets else ids)[: case.items * scale]}
    return [request for request in requests if request.doc["id"] in chosen]


def operations_needed(lm: Any, requests: list[Any]) -> int:
    with mock.patch.object(lm, "_loglikelihood_tokens") as spy:
        lm.loglikelihood(requests, disable_tqdm=True)
    count = causal_operations if lm.backend == "causal" else t5_operations
    return count(lm.model, [request[1:] for request in spy.call_args.args[0]])


def score(lm: Any, requests: list[Any]) -> list[float]:
    return [logprob for logprob, _ in lm.loglikelihood(requests, disable_tqdm=True)]


def run(case: Case, scale: int, repeats: int, batch_sizes: list[int]) -> None:
    plain, fast = (backend(case.model, device="cpu", dtype="float32") for backend in (HFLM, PrefixLM))
    restore_head(plain)  # or flan-t5's scores could not be compared
    requests = requests_of(case, plain, scale)

    def with_the_plain_kernel() -> list[float]:
        with mock.patch.dict(os.environ, {VARIABLE: "plain"}):
            return score(fast, requests)

    def time_at(batch_size: int) -> float:
        plain.batch_size_per_gpu = batch_size
        return measure(lambda: score(plain, requests[: len(requests) // 3])).seconds

    score(plain, requests[:3]), score(fast, requests)  # warm up, and let hf-prefix check itself
    plain.batch_size_per_gpu = min(batch_sizes, key=time_at)
    limits = []
    work = {name: functools.partial(score, lm, requests) for name, lm in {"hf": plain, "ours": fast}.items()}
    found = alternate(work | {"limit": lambda: limits.append(matrix_limit()), "plain": with_the_plain_kernel}, repeats)
    theirs, ours, needed = found["hf"], found["ours"], operations_needed(plain, requests)
    shares = [needed / seconds / limit for seconds, limit in zip(ours.rounds, limits, strict=True)]
    print_row(
        [
            f"{case.model}, {case.task or 'nothing shared'}, {case.items * scale} items",
            f"{theirs.seconds:.1f} s (batch {plain.batch_size_per_gpu})",
            f"{ours.seconds:.1f} s",
            ratio(theirs, ours),
            ratio(found["plain"], ours),
            f"{statistics.median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})"
            f" of {statistics.median(limits) / 1e9:.0f}",
            f"{theirs.extra_mb:.0f} / {ours.extra_mb:.0f}",
            f"{max(abs(a - b) for a, b in zip(theirs.result, ours.result, strict=True)):.0e}",
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of items")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 4, 16, 64], help="for hf")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    titles = (
        "Ratio",
        "Gain over the plain kernel",
        "Share of the limit, in GFLOP/s",
        "Peak MB above the model, hf / ours",
    )
    print_header("Case", "hf", "hf-prefix", *titles, "Largest difference")
    for name in arguments.case or CASES:
        run(CASES[name], arguments.scale, arguments.repeats, arguments.batch_sizes)
