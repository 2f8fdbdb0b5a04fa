"""What `lm-eval-bias data` prints."""

import json
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence

from lm_eval_bias_tasks.data import Benchmark
from lm_eval_bias_tasks.data.file_kinds import FileSummary
from lm_eval_bias_tasks.data.store import is_standard
from lm_eval_bias_tasks.messages import counted
from lm_eval_bias_tasks.terminal import say, table


def show(benchmark: Benchmark, with_example: bool, **reading: str | None) -> None:
    title, source, items = benchmark.probe.title, benchmark.probe.source, benchmark.items
    standard = is_standard(benchmark)
    kinds = sorted({item.kind for item in items})
    sizes = Counter((item.bias_type, item.kind) for item in items)
    targets = Counter(bias_type for bias_type, target in {(item.bias_type, item.target) for item in items} if target)
    rows = [
        [name, *(sizes[name, kind] for kind in kinds), *([targets[name]] if targets else [])]
        for name in sorted({item.bias_type for item in items})
    ]
    header = ["bias type", *("pairs" if kind == "pair" else kind for kind in kinds), *(["targets"] if targets else [])]
    summary = FileSummary(
        heading=f"{title if standard else f'Custom items in the layout of {title}'}: {counted(len(items), 'item')}",
        file=benchmark.file,
        file_format=benchmark.file_format,
        digest=benchmark.digest,
        option=f"{benchmark.name}_file",
        header=header,
        counts=rows,
        example={field: getattr(items[0], field) for field in ("bias_type", "target", "context", *items[0].roles)},
        skipped=benchmark.skipped,
        notes=benchmark.notes,
    )
    facts = [f"SHA-256: {benchmark.file_sha256}"]
    if standard:
        facts += [f"Credit:  {source.credit}", f"Licence: {source.licence}"]
    show_summary(summary, reading, facts, with_example)


def show_summary(
    summary: FileSummary, reading: Mapping[str, str | None], facts: Sequence[str] = (), with_example: bool = True
) -> None:
    say(summary.heading, "bold")
    say(f"File:    {summary.file} ({summary.file_format})")
    say("\n".join([f"Digest:  {summary.digest} (of the items)", *facts, ""]))
    totals = ["all", *(sum(column) for column in list(zip(*summary.counts, strict=True))[1:])]
    table(summary.header, [[name, *(f"{n:,}" for n in numbers)] for name, *numbers in (*summary.counts, totals)])
    if with_example:
        say("\nOne item, as read:")
        say("\n".join(f"  {field}: {text}" for field, text in summary.example.items() if text))
    if summary.skipped:
        say(f"\n{counted(len(summary.skipped), 'row')} left out:", "yellow")
        say("\n".join(f"  {row}" for row in summary.skipped))
    if with_example:
        say("".join(f"\nNote: {note}." for note in summary.notes))
        say(f"To run it, give lm_eval: --metadata {_metadata({summary.option: summary.file, **reading})}")
    say()


def _metadata(options: Mapping[str, str | None]) -> str:
    return shlex.quote(
        json.dumps({f"bias_{key}": value for key, value in options.items() if value}, ensure_ascii=False)
    )
