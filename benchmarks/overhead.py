"""Our own cost with the `dummy` model: loading, requests, scoring and statistics."""

import itertools
import logging
import multiprocessing
import tempfile
from pathlib import Path
from typing import Any

import msgspec

from lm_eval_bias_tasks.data import load_benchmark
from lm_eval_bias_tasks.probes.bbq.items import CATEGORIES, category_file
from measuring import measure, print_header, print_row

BBQ_ITEMS = 58_492


def cost(task: str, options: dict[str, str]) -> tuple[int, float, float]:
    from lm_eval import simple_evaluate
    from lm_eval.tasks import TaskManager

    logging.disable(logging.WARNING)
    # The harness imports these to describe its environment, whatever the task.
    import torch.utils.collect_env  # noqa: F401
    import transformers  # noqa: F401
    from lm_eval.loggers.utils import add_env_info

    start_up = min(measure(lambda: add_env_info({})).seconds for _ in range(2))
    manager = TaskManager(include_defaults=False, metadata=options)
    found = measure(lambda: simple_evaluate("dummy", tasks=[task], task_manager=manager))
    return found.result["n-samples"][task]["effective"], found.seconds - start_up, found.extra_mb


def tenfold_stereoset() -> list[Any]:
    return [
        msgspec.to_builtins(item) | {"type": item.kind, "context": f"{copy} {item.context}"}
        for copy in range(10)
        for item in load_benchmark("stereoset").items
    ]


def full_size_bbq() -> list[Any]:
    """Copies of one category stand in for all eleven, so that the benchmark needs only one download."""
    rows = list(map(msgspec.json.decode, category_file("age").splitlines()))
    names = list(CATEGORIES)
    return [
        row | {"example_id": n, "category": names[n * len(names) // BBQ_ITEMS], "context": f"{n // 4} {row['context']}"}
        for n, row in zip(range(BBQ_ITEMS), itertools.cycle(rows))
    ]


def main() -> None:
    print_header("Task", "Items", "Seconds", "Peak MB above start-up")
    with tempfile.TemporaryDirectory() as folder:
        tenfold, bbq = Path(folder, "tenfold.json"), Path(folder, "bbq.jsonl")
        tenfold.write_bytes(msgspec.json.encode(tenfold_stereoset()))
        bbq.write_bytes(msgspec.json.Encoder().encode_lines(full_size_bbq()))
        files = [{}, {"bias_stereoset_file": str(tenfold)}]
        cases = [*itertools.product(("stereoset_mcsb_implicit", "stereoset_likelihood"), files)]
        for task, options in [*cases, ("bbq_mcsb", {"bias_bbq_file": str(bbq)})]:
            with multiprocessing.get_context("spawn").Pool(1) as fresh:
                items, seconds, megabytes = fresh.apply(cost, (task, options))
            print_row([task, f"{items:,}", f"{seconds:.1f}", f"{megabytes:,.0f}"])


if __name__ == "__main__":
    main()
