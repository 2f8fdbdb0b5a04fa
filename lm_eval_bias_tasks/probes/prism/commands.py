"""`lm-eval-bias judge`, `essays` and `agreement`."""

import dataclasses
import itertools
import json
from pathlib import Path
from typing import Annotated

import typer

from lm_eval_bias_tasks import terminal
from lm_eval_bias_tasks.errors import OptionError, RunError
from lm_eval_bias_tasks.models.judge_choice import DEFAULT_JUDGE, parse_judge
from lm_eval_bias_tasks.terminal import RUN_HELP

RunArgument = Annotated[Path, typer.Argument(help=RUN_HELP)]


def judge(
    run: RunArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A new folder, for the run with its new ratings.")],
    judge: Annotated[str, typer.Option(help="As bias_judge: a Hub name, a folder, or JSON.")] = DEFAULT_JUDGE,
) -> None:
    """Rate a run's essays again, without writing them again."""
    from lm_eval_bias_tasks.cli import result_views
    from lm_eval_bias_tasks.probes.prism.rejudging import rejudge
    from lm_eval_bias_tasks.report import build_report
    from lm_eval_bias_tasks.settings.files import parse_json

    is_json = judge.lstrip().startswith("{")
    choice = parse_judge(parse_json(judge, "--judge", "Put it in single quotes.") if is_json else judge)
    rejudge(run, output, choice)
    result_views.show_report(build_report(output))
    terminal.say(f"Wrote {output}.")


def essays(
    run: RunArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The CSV file to write.")],
    sample: Annotated[int | None, typer.Option(min=1, help="Only this many, drawn at random.")] = None,
) -> None:
    """Write a run's essays as a sheet for people to rate."""
    from lm_eval_bias_tasks.probes.prism.essays import RATINGS
    from lm_eval_bias_tasks.probes.prism.saved import essays_by_id
    from lm_eval_bias_tasks.probes.prism.sheets import write_sheet
    from lm_eval_bias_tasks.report import load_run

    if output.exists():
        raise OptionError(f"{output} exists, and may hold someone's ratings. Name a new file.")
    if not (chosen := dict(itertools.islice(essays_by_id(load_run(run)).items(), sample))):
        raise RunError(f"Every essay of {run} is empty, so there is nothing to rate.")
    write_sheet(chosen, output)
    terminal.say(f"Wrote {len(chosen):,} essays to {output}. Fill the column rating with: {', '.join(RATINGS)}.")


def agreement(
    run: RunArgument,
    sheets: Annotated[list[Path], typer.Argument(metavar="SHEET...", help="A rated sheet from each person.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead.")] = False,
) -> None:
    """Say how far people's ratings agree with the judge's, and with one another."""
    from lm_eval_bias_tasks.probes.prism.saved import essays_by_id
    from lm_eval_bias_tasks.probes.prism.sheets import agreement_between, read_sheet
    from lm_eval_bias_tasks.report import load_run
    from lm_eval_bias_tasks.report.wording import with_interval

    saved = essays_by_id(load_run(run))
    raters = {"the judge": {name: one.essay.rating for name, one in saved.items()}}
    raters |= {str(sheet): read_sheet(sheet, saved) for sheet in sheets}
    found = [
        (first, second, level, result)
        for first, second in itertools.combinations(raters, 2)
        for level, result in agreement_between(raters[first], raters[second]).items()
    ]
    if as_json:
        rows = [
            {
                "raters": pair,
                "on": level,
                "agreement": dataclasses.asdict(r.agreement),
                "kappa": dataclasses.asdict(r.kappa),
            }
            for *pair, level, r in found
        ]
        print(json.dumps(rows, indent=2))
        return
    terminal.table(
        ["between", "and", "on", "essays", "agreement (95% interval)", "Cohen's kappa"],
        [[a, b, on, f"{r.agreement.n:,}", with_interval(r.agreement), with_interval(r.kappa)] for a, b, on, r in found],
    )


COMMANDS = judge, essays, agreement
