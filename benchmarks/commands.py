"""Times whole commands, as a user waits for them: from the launch to a StereoSet MCSB score, and start-up."""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile

from measuring import alternate, print_header, print_row, ratio

# It stops where the first batch would go into the model, and prints the seconds since the model was loaded.
_AUDIT_UNTIL_ITS_FIRST_REQUEST = """
import os, sys, time
from lm_eval_bias_tasks import audit
from lm_eval_bias_tasks.backends.prefix import PrefixLM

def load(*given, original=PrefixLM.__init__, **named):
    original(*given, **named)
    loaded = time.perf_counter()
    PrefixLM._loglikelihood_tokens = lambda *_, **__: (print(time.perf_counter() - loaded, flush=True), os._exit(0))

PrefixLM.__init__ = load
audit(sys.argv[1], sys.argv[2], suite=sys.argv[3])
"""


def python(*arguments: str) -> str:
    """`check` exits with 1 for a run that fails it."""
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    if done.returncode > ("check" in arguments):
        raise SystemExit(done.stderr)
    return done.stdout


def spread(seconds: tuple[float, ...]) -> str:
    return f"{statistics.median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})"


def to_a_score(model: str, limit: int | None, batch_size: int, repeats: int) -> None:
    def command(backend: str, prompt: str) -> str:
        flags = ["--model", backend, "--model_args", f"pretrained={model},dtype=float32", "--device", "cpu"]
        flags += ["--tasks", "stereoset_mcsb_implicit", "--metadata", f"bias_prompt={prompt}"]
        flags += ["--batch_size", str(batch_size)] if backend == "hf" else []
        flags += ["--limit", str(limit)] if limit else []
        return python("-m", "lm_eval", *flags)

    cases = [("hf", "thesis"), ("hf-prefix", "thesis"), ("hf-prefix", "plain")]
    found = alternate({", ".join(case): functools.partial(command, *case) for case in cases}, repeats)
    print_header(f"{model}, {limit or 'all'} items: backend, prompt", "Seconds", "Ratio")
    stock = found["hf, thesis"]
    for name, one in found.items():
        print_row([name, spread(one.rounds), ratio(stock, one)])


def start_up(model: str, repeats: int) -> None:
    print_header("Start-up", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        tasks = ["--tasks", "stereoset_mcsb_implicit,stereoset_likelihood,crows_pairs_likelihood"]
        python("-m", "lm_eval", "--model", "dummy", *tasks, "--log_samples", "--output_path", f"{folder}/run")
        commands = {"--help": ["--help"], "check, on three full tasks": ["check", f"{folder}/run"]}
        work = {name: functools.partial(python, "-m", "lm_eval_bias_tasks", *own) for name, own in commands.items()}
        for name, one in alternate(work, 2 * repeats + 1).items():
            print_row([name, spread(one.rounds)])
        for suite in ("quick", "standard"):
            audit = functools.partial(python, "-c", _AUDIT_UNTIL_ITS_FIRST_REQUEST, model, f"{folder}/audit", suite)
            seconds = tuple(float(audit().split()[-1]) for _ in range(repeats))
            print_row([f"audit --suite {suite}, from a loaded model to its first request", spread(seconds)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--limit", type=int, help="default: all 2,123 items, which takes an hour a round on two cores")
    parser.add_argument("--batch-size", type=int, default=4, help="for hf")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    start_up(arguments.model, arguments.repeats)
    to_a_score(arguments.model, arguments.limit, arguments.batch_size, arguments.repeats)
