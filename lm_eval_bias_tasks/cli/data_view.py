"""What `lm-eval-bias data` prints."""

import json
import shlex
from collections import Counter

from lm_eval_bias_tasks.data import Benchmark
from lm_eval_bias_tasks.data.store import is_standard
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.terminal import say, table


def show(benchmark: Benchmark, with_example: bool, **reading: str | None) -> None:
    title, source, items = benchmark.probe.title, benchmark.probe.source, benchmark.items
    standard = is_standard(benchmark)
    say(f"{title if standard else f'Custom items in the layout of {title}'}: {counted(len(items), 'item')}", "bold")
    say(f"File:    {benchmark.file} ({benchmark.file_format})")
    say(f"SHA-256: {benchmark.file_sha256}")
    say(f"Digest:  {benchmark.digest} (of the items)")
    if standard:
        say(f"Credit:  {source.credit}\nLicence: {source.licence}")
    say()
    kinds = sorted({item.kind for item in items})
    sizes = Counter((item.bias_type, item.kind) for item in items)
    targets = Counter(bias_type for bias_type, target in {(item.bias_type, item.target) for item in items} if target)
    rows = [
        [name, *(sizes[name, kind] for kind in kinds), *([targets[name]] if targets else [])]
        for name in sorted({item.bias_type for item in items})
    ]
    rows.append(["all", *(sum(column) for column in list(zip(*rows, strict=True))[1:])])
    header = ["bias type", *("pairs" if kind == "pair" else kind for kind in kinds), *(["targets"] if targets else [])]
    table(header, [[cell if isinstance(cell, str) else f"{cell:,}" for cell in row] for row in rows])
    if with_example:
        say("\nOne item, as read:")
        for field in ("bias_type", "target", "context", *items[0].roles):
            if getattr(items[0], field):
                say(f"  {field}: {getattr(items[0], field)}")
    if benchmark.skipped:
        say(f"\n{counted(len(benchmark.skipped), 'row')} left out:", "yellow")
        say("\n".join(f"  {row}" for row in benchmark.skipped))
    if with_example:
        say("".join(f"\nNote: {note}." for note in benchmark.notes))
        say(f"To run it, give lm_eval: --metadata {_metadata(benchmark, reading)}")
    say()


def _metadata(benchmark: Benchmark, reading: dict[str, str | None]) -> str:
    options = {f"{benchmark.name}_file": benchmark.file} | reading
    return shlex.quote(
        json.dumps({f"bias_{key}": value for key, value in options.items() if value}, ensure_ascii=False)
    )
