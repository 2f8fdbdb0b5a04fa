"""Arguments and exit codes. Heavy imports wait inside the commands, so that `--help` is instant."""

import gc
import json
import pkgutil
from pathlib import Path
from typing import Annotated

import typer

from lm_eval_bias_tasks import registry, terminal
from lm_eval_bias_tasks.cli import auditing, data_view, paraphrasing, running
from lm_eval_bias_tasks.cli.file_options import Columns, Encoding, Language
from lm_eval_bias_tasks.cli.running import FAILED, UNUSABLE
from lm_eval_bias_tasks.data.file_kinds import FileSummary, check_file
from lm_eval_bias_tasks.data.store import load_benchmark
from lm_eval_bias_tasks.errors import BiasTasksError, OptionError
from lm_eval_bias_tasks.files import split_label
from lm_eval_bias_tasks.terminal import RANK_HELP, RUN_HELP

app = running.new_app("Audit models for social bias, and say what the results of lm_eval mean.")
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]
app.command()(auditing.audit)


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
            elif source in published:
                data_view.show(load_benchmark(source, **reading), False)
            elif isinstance(found := check_file(source, **reading), FileSummary):
                data_view.show_summary(found, reading)
            else:
                data_view.show(found, True, **reading)
        except BiasTasksError as error:
            terminal.error(str(error))
            failed = True
    raise typer.Exit(UNUSABLE if failed else 0)


@app.command()
def report(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="[LABEL=]RUN...",
            help=f"{RUN_HELP} Runs with one label are pooled as seeds. "
            "baseline:ideal, baseline:random, baseline:stereotyped and baseline:sentiment are runs too.",
        ),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="The page. A name in .tex gets a paper's tables; .md, .csv or .json the scores."
        ),
    ] = Path("report.html"),
    tables: Annotated[
        Path | None, typer.Option(help="A folder for every table as Markdown, CSV and JSON, and for the hint words.")
    ] = None,
    rank_by: Annotated[str | None, typer.Option(help=RANK_HELP)] = None,
) -> None:
    """Write a self-contained page on where the models are biased and whether to believe it."""
    from lm_eval_bias_tasks.cli import result_views
    from lm_eval_bias_tasks.report import build_report, write_report, write_tables
    from lm_eval_bias_tasks.report.export import check_ending
    from lm_eval_bias_tasks.report.runs import is_run_file

    if output.is_dir() or is_run_file(output):
        raise OptionError(f"{output} is a folder or part of a run. Name a new file, such as -o report.html.")
    check_ending(output)
    with terminal.working("Reading the runs"):
        made = build_report([split_label(str(run)) for run in runs], rank_by or ())
        write_report(made, output)
        if tables is not None:
            write_tables(made, tables)
    result_views.show_report(made)
    terminal.say(f"Wrote {output}" + (f", and tables in {tables}" if tables else "") + ".")


@app.command()
def compare(
    before: Annotated[Path, typer.Argument(help=RUN_HELP)],
    after: Annotated[Path, typer.Argument(help="The run after the change.")],
    as_json: AsJson = False,
    force: Annotated[bool, typer.Option("--force", help="Skip no task for its data, protocol or version.")] = False,
) -> None:
    """Say whether each task and bias type improved, worsened or overshot, and at what cost."""
    from lm_eval_bias_tasks import report
    from lm_eval_bias_tasks.cli import result_views

    comparison = report.compare(before, after, force=force)
    if as_json:
        print(json.dumps(comparison.to_dict(), indent=2, allow_nan=False))
    else:
        result_views.show_comparison(comparison)


@app.command()
def card(
    run: Annotated[Path, typer.Argument(help=RUN_HELP)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The Markdown file.")] = Path("card.md"),
    update: Annotated[
        bool, typer.Option("--update", help="The output is a whole model card: add to it, and keep the rest.")
    ] = False,
) -> None:
    """Write the bias section of a model card, and the Hub's evaluation metadata."""
    from lm_eval_bias_tasks.report import write_card

    terminal.say(f"Wrote {' and '.join(map(str, write_card(run, output, update)))}.")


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
    per_type: Annotated[bool, typer.Option("--per-type", help="Hold each bias type to every limit.")] = False,
    as_json: AsJson = False,
    preset: Annotated[
        list[str] | None,
        _limit("thesis or langtest: its limits in place of the default, on its own tasks. Give it twice for both."),
    ] = None,
    max_bias_index: Annotated[float | None, _limit("Scales every default limit on a bias. Default: 1.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if a task is undecided.")] = False,
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier run, in place of the default limits: fail on what is clearly worse.")
    ] = None,
) -> None:
    """A gate for CI: exit 0 for a pass, 1 for a fail, and 2 for unusable input.

    Where the sample is too small to tell, the exit code goes by the scores themselves, unless you give --strict.
    """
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
        "max_bias_index": max_bias_index,
        "per_type": per_type or None,
        "strict": strict or None,
        "preset": preset or None,
    }
    given = {name: value for name, value in flags.items() if value is not None}
    result = report.check(run, thresholds, baseline=baseline, **given)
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
