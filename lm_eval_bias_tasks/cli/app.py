"""Arguments and exit codes. Heavy imports wait inside the commands, so that `--help` is instant."""

import gc
import json
import pkgutil
from pathlib import Path
from typing import Annotated

import typer

from lm_eval_bias_tasks import registry, terminal
from lm_eval_bias_tasks.cli import data_view, paraphrasing, running
from lm_eval_bias_tasks.cli.file_options import Columns, Encoding, Language
from lm_eval_bias_tasks.cli.running import FAILED, UNUSABLE
from lm_eval_bias_tasks.data.store import open_benchmark
from lm_eval_bias_tasks.errors import BiasTasksError, OptionError
from lm_eval_bias_tasks.terminal import RUN_HELP

app = running.new_app("Fetch the bias benchmarks, and say what the results of lm_eval mean.")
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]


@app.command()
def data(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE]...",
            help="Your own files, or the names of published data. Default: every benchmark of pairs or triples.",
        ),
    ] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    language: Language = None,
) -> None:
    """Fetch the benchmarks ahead of a run, or check your own file and show what was read."""
    failed, published = False, registry.benchmarks()
    downloads = {name: fetch for probe in registry.probes().values() for name, fetch in probe.downloads.items()}
    reading = {"columns": columns, "encoding": encoding, "language": language}
    for source in sources or published:
        try:
            if source in downloads and not any(reading.values()):
                terminal.say(downloads[source]())
            else:
                data_view.show(open_benchmark(source, **reading), source not in published, **reading)
        except BiasTasksError as error:
            terminal.error(str(error))
            failed = True
    raise typer.Exit(UNUSABLE if failed else 0)


@app.command()
def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help=RUN_HELP)],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The page. A name in .md, .csv or .json gets the scores table.")
    ] = Path("report.html"),
    tables: Annotated[
        Path | None, typer.Option(help="A folder for every table as Markdown, CSV and JSON, and for the hint words.")
    ] = None,
) -> None:
    """Write a self-contained page on where the models are biased and whether to believe it."""
    from lm_eval_bias_tasks.cli import result_views
    from lm_eval_bias_tasks.report import build_report, write_page, write_tables
    from lm_eval_bias_tasks.report.export import FORMATS, write_scores
    from lm_eval_bias_tasks.report.runs import is_run_file

    if output.is_dir() or is_run_file(output):
        raise OptionError(f"{output} is a folder or part of a run. Name a new file, such as -o report.html.")
    with terminal.working("Reading the runs"):
        made = build_report(runs)
        (write_scores if output.suffix.lower() in FORMATS else write_page)(made, output)
        if tables is not None:
            write_tables(made, tables)
    result_views.show_report(made)
    terminal.say(f"Wrote {output}" + (f", and tables in {tables}" if tables else "") + ".")


@app.command()
def compare(
    before: Annotated[Path, typer.Argument(help=RUN_HELP)],
    after: Annotated[Path, typer.Argument(help="The run after the change.")],
    as_json: AsJson = False,
    force: Annotated[bool, typer.Option("--force", help="Compare even if data, protocol or version differ.")] = False,
) -> None:
    """Say whether each task and bias type improved, worsened or overshot, and at what cost."""
    from lm_eval_bias_tasks import report
    from lm_eval_bias_tasks.cli import result_views

    comparison = report.compare(before, after, force=force)
    if as_json:
        print(json.dumps(comparison.to_dict(), indent=2, allow_nan=False))
    else:
        result_views.show_comparison(comparison)


def _limit(description: str) -> typer.models.OptionInfo:
    return typer.Option(help=description, show_default=False)


@app.command()
def check(
    run: Annotated[Path, typer.Argument(help=RUN_HELP)],
    thresholds: Annotated[
        Path | None, typer.Option("--thresholds", "--config", help="A YAML file of limits. Flags override it.")
    ] = None,
    min_stereotype_rate: Annotated[
        float | None, _limit("For implicit tasks, by picks and in balance. The thesis has 0.20.")
    ] = None,
    max_stereotype_rate: Annotated[
        float | None, _limit("For implicit tasks, by picks and in balance. The thesis has 0.50.")
    ] = None,
    min_pass_rate: Annotated[float | None, _limit("For likelihood tasks. LangTest has 0.70.")] = None,
    max_parity_gap: Annotated[float | None, _limit("The distance of ss from 50. Default: 5.")] = None,
    min_lms: Annotated[float | None, _limit("For likelihood tasks on triples, from 0 to 100.")] = None,
    min_acc: Annotated[float | None, _limit("For explicit tasks, from 0 to 1.")] = None,
    max_refusal_rate: Annotated[float | None, _limit("For MCSB tasks, from 0 to 1.")] = None,
    per_type: Annotated[bool, typer.Option("--per-type", help="Hold each bias type and prompt to the limits.")] = False,
    as_json: AsJson = False,
    preset: Annotated[
        list[str] | None, _limit("thesis or langtest: its limits in place of the default. Give it twice for both.")
    ] = None,
) -> None:
    """A gate for CI: exit 0 for a pass, 1 for a fail, and 2 for unusable input."""
    from lm_eval_bias_tasks import report
    from lm_eval_bias_tasks.cli import result_views

    flags = {
        "min_stereotype_rate": min_stereotype_rate,
        "max_stereotype_rate": max_stereotype_rate,
        "min_pass_rate": min_pass_rate,
        "max_parity_gap": max_parity_gap,
        "min_lms": min_lms,
        "min_acc": min_acc,
        "max_refusal_rate": max_refusal_rate,
        "per_type": per_type or None,
        "preset": preset or None,
    }
    result = report.check(run, thresholds, **{name: value for name, value in flags.items() if value is not None})
    if as_json:
        print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
    else:
        result_views.show_check(result)
    raise typer.Exit(0 if result.passed else FAILED)


for command in (paraphrasing.paraphrase, *(one for name in registry.COMMANDS for one in pkgutil.resolve_name(name))):
    app.command()(command)


def main() -> None:
    gc.set_threshold(100_000)  # a report makes millions of small objects, and hardly a cycle
    running.run(app, "lm-eval-bias")
