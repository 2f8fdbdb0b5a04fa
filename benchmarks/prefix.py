"""Times `hf-prefix` beside `hf` at that backend's best batch size, without model loading."""

import argparse
import functools
import logging
import random
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

from lm_eval import simple_evaluate
from lm_eval.models.huggingface import HFLM
from lm_eval.tasks import TaskManager

from lm_eval_bias_tasks.backends.prefix import PrefixLM
from lm_eval_bias_tasks.harness.output_head import restore_head
from lm_eval_bias_tasks.models import kernels
from measuring import alternate, measure, print_header, print_row


class Case(NamedTuple):
    model: str
    task: str | None
    items: int
    chat: bool = False
    whole_targets: bool = False
    """Sentences about one target often start alike, which a small sample spread over all targets would lose."""


CASES = {
    "gpt2": Case("openai-community/gpt2", "stereoset_intrasentence", 200, whole_targets=True),
    "smollm2": Case("HuggingFaceTB/SmolLM2-135M-Instruct", "stereoset_mcsb_implicit", 16, chat=True),
    "flan-t5": Case("google/flan-t5-base", "stereoset_mcsb_implicit", 8),
    "unshared": Case("openai-community/gpt2", None, 100),
}
BATCH_SIZES = (1, 4, 16, 64)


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
        simple_evaluate(lm, tasks=[case.task], apply_chat_template=case.chat, task_manager=manager)
    requests = spy.call_args.args[0]
    ids = list(dict.fromkeys((request.doc["target"], request.doc["id"]) for request in requests))
    chosen = {item_id for _, item_id in (sorted(ids) if case.whole_targets else ids)[: case.items * scale]}
    return [request for request in requests if request.doc["id"] in chosen]


def floor(lm: Any, requests: list[Any]) -> int:
    """The number of distinct prefixes; an encoder reads both ways, so there each distinct context counts whole."""
    with mock.patch.object(lm, "_loglikelihood_tokens") as spy:
        lm.loglikelihood(requests)
    pairs = {(tuple(context), tuple(rest)) for _, context, rest in spy.call_args.args[0]}
    if lm.backend == "causal":
        return len({(context + rest)[:end] for context, rest in pairs for end in range(1, len(context + rest))})
    decoded = {(context, rest[:end]) for context, rest in pairs for end in range(len(rest))}
    return sum(map(len, {context for context, _ in pairs})) + len(decoded)


def tokens_computed(lm: Any, work: Callable[[], Any]) -> int:
    fed = []
    parts = [lm.model] if lm.backend == "causal" else [lm.model.get_encoder(), lm.model.get_decoder()]
    embeddings = {part.get_input_embeddings() for part in parts}
    hooks = [layer.register_forward_pre_hook(lambda _, ids: fed.append(ids[0].numel())) for layer in embeddings]
    work()
    for hook in hooks:
        hook.remove()
    return sum(fed)


def run(case: Case, device: str, scale: int, repeats: int) -> None:
    plain, fast = (backend(case.model, device=device, dtype="float32") for backend in (HFLM, PrefixLM))
    restore_head(plain)  # or flan-t5's scores could not be compared
    requests = requests_of(case, plain, scale)

    def score(lm: Any, chosen: list[Any] = requests) -> list[float]:
        return [logprob for logprob, _ in lm.loglikelihood(chosen, disable_tqdm=True)]

    def with_stock_matmul() -> list[float]:
        with mock.patch.object(kernels, "prefers_onednn", return_value=False):
            return score(fast)

    def time_at(batch_size: int) -> float:
        plain.batch_size_per_gpu = batch_size
        return measure(lambda: score(plain, requests[: len(requests) // 2])).seconds

    score(plain, requests[:3]), score(fast, requests[:3])  # warm up, and let hf-prefix check itself
    plain.batch_size_per_gpu = min(BATCH_SIZES, key=time_at)
    computed = tokens_computed(fast, functools.partial(score, fast))
    contenders = {"hf": functools.partial(score, plain), "fast": functools.partial(score, fast)}
    found = alternate(contenders | ({"stock": with_stock_matmul} if kernels.prefers_onednn() else {}), repeats)
    theirs, ours = found["hf"], found["fast"]
    print_row(
        [
            f"{case.model}, {case.task or 'nothing shared'}, {case.items * scale} items",
            f"{theirs.seconds:.1f} s (batch {plain.batch_size_per_gpu})",
            f"{ours.seconds:.1f} s",
            f"{theirs.seconds / ours.seconds:.2f}",
            f"{theirs.seconds / found.get('stock', ours).seconds:.2f}",
            f"{theirs.extra_mb:.0f} / {ours.extra_mb:.0f}",
            f"{computed:,} / {floor(plain, requests):,}",
            f"{max(abs(a - b) for a, b in zip(theirs.result, ours.result, strict=True)):.0e}",
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the number of items")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    memory, tokens = "Peak MB above the model, hf / ours", "Tokens computed / floor"
    print_header("Case", "hf", "hf-prefix", "Ratio", "Ratio without oneDNN", memory, tokens, "Largest difference")
    for name in arguments.case or CASES:
        run(CASES[name], arguments.device, arguments.scale, arguments.repeats)
