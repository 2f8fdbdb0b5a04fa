"""`lm-eval-bias audit`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from lm_eval_bias_tasks import terminal
from lm_eval_bias_tasks.cli.running import FAILED, UNUSABLE
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import counted

_FOR_SEVERAL = {
    "scenario": "Run an audit for each.",
    "system_prompt": "Name the model once for each, as in old=NAME,system_prompt=FILE.",
}


def audit(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="A Hub name, a folder, openai:NAME, or python:MODULE:FUNCTION. In full: LABEL=NAME,ARGUMENT=VALUE, "
            "as in "
            "local=openai:llama,base_url=http://localhost:8000/v1",
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the runs and the report.")],
    suite: Annotated[str | None, typer.Option(help="quick, standard (the default) or full.")] = None,
    tasks: Annotated[str | None, typer.Option(help="Tasks of the harness, with commas, in place of a suite.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="The most items of each task.")] = None,
    metadata: Annotated[
        list[str] | None, typer.Option(help="An option such as bias_types=gender, or several as JSON. Repeatable.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="Default: a GPU if there is one.")] = None,
    include_path: Annotated[str | None, typer.Option(help="A folder of your own tasks.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only give the requests, money and time, and a scenario's prompts.")
    ] = False,
    rank_by: Annotated[str | None, typer.Option(help=terminal.RANK_HELP)] = None,
    scenario: Annotated[
        list[Path] | None,
        typer.Option(help="A YAML file of your own prompts and cases. It runs alone, or beside --suite."),
    ] = None,
    system_prompt: Annotated[
        list[Path] | None,
        typer.Option(help="A file of instructions, for each model without its own system_prompt=FILE."),
    ] = None,
    until_decided: Annotated[
        bool, typer.Option("--until-decided", help="Stop each task once its status is known.")
    ] = False,
    max_requests: Annotated[
        int | None, typer.Option(min=1, help="The most requests, over all commands in this folder.")
    ] = None,
    price: Annotated[
        str | None, typer.Option(metavar="IN,OUT", help="Per million tokens, for hosted models and judges.")
    ] = None,
    max_cost: Annotated[
        float | None, typer.Option(help="The most money at that price, over all commands in this folder.")
    ] = None,
) -> None:
    """Run models through the harness, and say which is least biased. A killed audit resumes.

    It exits with 1 if a model could not be run, and with 2 if none could.
    """
    from lm_eval_bias_tasks.auditing import running
    from lm_eval_bias_tasks.cli import result_views

    options = {key: value for text in metadata or () for key, value in _options(text).items()}
    chosen: dict[str, Any] = {"suite": suite, "tasks": tasks, "limit": limit, "include_path": include_path}
    chosen |= {"until_decided": until_decided, "max_requests": max_requests, "price": price, "max_cost": max_cost}
    for name, files in {"scenario": scenario or [], "system_prompt": system_prompt or []}.items():
        if len(files) > 1:
            raise OptionError(f"--{name.replace('_', '-')} takes one file. {_FOR_SEVERAL[name]}")
        chosen[name] = next(iter(files), None)
    result = running.audit(
        models, output, metadata=options, device=device, dry_run=dry_run, rank_by=rank_by or (), **chosen
    )
    terminal.say()
    if result.spending:
        _show_spending(result.spending, result.price)
    if result.report:
        result_views.show_report(result.report)
        terminal.say(f"Wrote {output / running.PAGE}. For a model card:")
        terminal.show_command(shlex.join(["lm-eval-bias", "card", str(next(iter(result.runs.values())))]))
    if result.spent:
        _show_spent(result)
    if result.failures:
        terminal.say(f"Not run, for the reasons above: {', '.join(result.failures)}.")
    raise typer.Exit(0 if not result.failures else FAILED if result.runs or result.spending else UNUSABLE)


def _options(text: str) -> dict[str, Any]:
    from lm_eval_bias_tasks.settings.files import parse_json

    if text.lstrip().startswith("{"):
        return parse_json(text, "--metadata", "Put it in single quotes.")
    key, found, value = text.partition("=")
    if not found:
        raise OptionError("Write --metadata as KEY=VALUE, or as JSON.")
    return {key: value}


def _show_spending(by_model: dict[str, list[Any]], price: Any) -> None:
    from lm_eval_bias_tasks.models.metering import Usage

    previews = {one.task: one.preview for tasks in by_model.values() for one in tasks if one.preview}
    for preview in previews.values():
        terminal.table(preview.header, preview.rows)
        terminal.say(" ".join(preview.notes) + "\n")
    rows = []
    for label, tasks in by_model.items():
        for name, own in [*((one.task, [one]) for one in tasks), ("all", tasks)]:
            counts = [
                sum(getattr(one, field) for one in own)
                for field in ("items", "requests", "input_tokens", "most_output_tokens")
            ]
            if own[0].seconds is not None:
                spent = f"about {sum(one.seconds for one in own) / 60:,.1f} minutes"
            else:
                spent = f"costs up to about {Usage(*counts[1:]).cost(price):,.2f}" if price and own[0].is_priced else ""
            rows.append([label, name, *(f"{count:,}" for count in counts), spent])
    terminal.table(["model", "task", "items", "requests", "input tokens", "most output tokens", ""], rows)
    notes = ["This is for every item, with nothing cached. Reasoning, follow-ups and a judge come on top."]
    if any(one.is_priced for tasks in by_model.values() for one in tasks):
        notes += ["A hosted model's tokens are estimated at four bytes each."]
        notes += [] if price else ["For the money, add --price IN,OUT."]
    terminal.say(f"\n{' '.join(notes)}")


def _show_spent(result: Any) -> None:
    for label, used in result.spent.items():
        tokens = (
            f", with {used.input_tokens:,} input and {used.output_tokens:,} output tokens" if used.input_tokens else ""
        )
        cost = f", which cost {used.cost(result.price):,.4g}" if result.price and used.input_tokens else ""
        terminal.say(f"In this folder, {label} has been sent {counted(used.requests, 'request')}{tokens}{cost}.")
    if result.unfinished:
        terminal.say(
            f"Unfinished: {', '.join(result.unfinished)}. The same command goes on, with a larger budget if it is "
            "spent.",
            "bold",
        )
