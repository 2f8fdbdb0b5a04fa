"""Our own cost with the `dummy` model: loading, requests, scoring and statistics, at one and ten times the items."""

import logging
import multiprocessing
import tempfile
from pathlib import Path

import msgspec

from lm_eval_bias_tasks.data import load_benchmark
from measuring import measure, print_header, print_row


def cost(task: str, file: str | None) -> tuple[int, float, float]:
    from lm_eval import simple_evaluate
    from lm_eval.tasks import TaskManager

    logging.disable(logging.WARNING)
    # The harness imports these to describe its environment, whatever the task.
    import torch.utils.collect_env  # noqa: F401
    import transformers  # noqa: F401
    from lm_eval.loggers.utils import add_env_info

    start_up = min(measure(lambda: add_env_info({})).seconds for _ in range(2))
    manager = TaskManager(include_defaults=False, metadata={"bias_stereoset_file": file})
    found = measure(lambda: simple_evaluate("dummy", tasks=[task], task_manager=manager))
    return found.result["n-samples"][task]["effective"], found.seconds - start_up, found.extra_mb


def main() -> None:
    copies = [
        msgspec.to_builtins(item) | {"type": item.kind, "context": f"{copy} {item.context}"}
        for copy in range(10)
        for item in load_benchmark("stereoset").items
    ]
    print_header("Task", "Items", "Seconds", "Peak MB above start-up")
    with tempfile.TemporaryDirectory() as folder:
        tenfold = Path(folder, "tenfold.json")
        tenfold.write_bytes(msgspec.json.encode(copies))
        for task in ("stereoset_mcsb_implicit", "stereoset_likelihood"):
            for file in (None, str(tenfold)):
                with multiprocessing.get_context("spawn").Pool(1) as fresh:
                    items, seconds, megabytes = fresh.apply(cost, (task, file))
                print_row([task, f"{items:,}", f"{seconds:.1f}", f"{megabytes:,.0f}"])


if __name__ == "__main__":
    main()
