"""Counts the requests and times the wait until a verdict, with `--until-decided` and without it."""

import argparse
import contextlib
import functools
import io
import multiprocessing
import statistics
import tempfile

from commands import python, spread
from lm_eval_bias_tasks import audit
from measuring import alternate, print_header, print_row, ratio
from simulated_host import serve

MODEL, TASK = "openai-community/gpt2", "stereoset_intrasentence"


def hosted(url: str, name: str, until_decided: bool) -> tuple[int, str]:
    """Return the requests of the standard suite, and each task's status and items."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        result = audit(f"openai:{name},base_url={url},api_key=none", folder, until_decided=until_decided)
        if result.report is None:
            raise SystemExit(result.failures)
        sections = result.report.runs[0].sections
        statuses = ", ".join(f"{task} {one.judged.status} ({one.measured.items})" for task, one in sections.items())
        return result.spent[name].requests, statuses


def requests(seeds: int) -> None:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(theirs,), daemon=True).start()
    url = f"http://127.0.0.1:{ours.recv()}/v1"
    print_header("ss", "Until decided", "Requests", "Ratio", "Statuses, and items asked")
    for ss in (65, 50):
        whole, statuses = hosted(url, f"{ss}-0", until_decided=False)
        print_row([ss, "no", whole, 1, statuses])
        ratios = []
        for seed in range(seeds):
            sent, statuses = hosted(url, f"{ss}-{seed}", until_decided=True)
            ratios.append(whole / sent)
            print_row([ss, f"seed {seed}", sent, f"{ratios[-1]:.1f}", statuses])
        print_row([ss, "median", "", f"{statistics.median(ratios):.1f}", ""])


def wait(repeats: int, batch_size: int) -> None:
    def stopping() -> str:
        with tempfile.TemporaryDirectory() as folder:
            return python("-m", "lm_eval_bias_tasks", "audit", MODEL, "--tasks", TASK, "--until-decided", "-o", folder)

    flags = ["--model", "hf", "--model_args", f"pretrained={MODEL},dtype=float32", "--device", "cpu", "--tasks", TASK]
    stock = functools.partial(python, "-m", "lm_eval", *flags, "--batch_size", str(batch_size))
    found = alternate({"audit --until-decided": stopping, "lm_eval --model hf": stock}, repeats)
    print_header(f"{MODEL}, {TASK}, from the launch", "Seconds", "Ratio")
    for name, one in found.items():
        print_row([name, spread(one.rounds), ratio(found["lm_eval --model hf"], one)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=("requests", "wait"))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=64, help="for hf")
    arguments = parser.parse_args()
    if arguments.part != "wait":
        requests(arguments.repeats)
    if arguments.part != "requests":
        wait(arguments.repeats, arguments.batch_size)
