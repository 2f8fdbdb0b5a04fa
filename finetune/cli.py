"""The `lm-eval-bias-finetune` command. Heavy imports wait until the recipe has been checked."""

from pathlib import Path
from typing import Annotated, Any

import typer

from lm_eval_bias_tasks import terminal
from lm_eval_bias_tasks.cli import running
from lm_eval_bias_tasks.data.manifest import Manifest
from lm_eval_bias_tasks.errors import BackendError, DataError, OptionError
from lm_eval_bias_tasks.messages import counted

from .debias.recipe import CorpusRecipe, DebiasRecipe
from .flags import with_flags_of
from .recipe import DataRecipe, Recipe, load_recipe
from .study.grid import Grid, load_grid

STUDIES = {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.yaml"))}
app = running.new_app("Fine-tune or debias models, and find out whether it helped.")
RecipeFile = Annotated[Path | None, typer.Option("--recipe", help="A YAML recipe. Flags override it.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier output of this command.")]


@app.command()
@with_flags_of(Recipe)
def train(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the checkpoint.")],
    recipe_file: RecipeFile = None,
    overwrite: Overwrite = False,
    **flags: Any,
) -> None:
    """Train a checkpoint that lm_eval loads as it is. A killed run resumes."""
    recipe = load_recipe(Recipe, recipe_file, flags)
    from . import evaluation, training

    if manifest := training.train(recipe, output, overwrite=overwrite):
        terminal.say(f"Wrote {output}. The tasks will leave out its {len(manifest.items):,} training items. Next:\n")
        terminal.show_command(evaluation.command_for_checkpoint(output, manifest))


@app.command()
@with_flags_of(DebiasRecipe)
def debias(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the checkpoint.")],
    recipe_file: RecipeFile = None,
    overwrite: Overwrite = False,
    **flags: Any,
) -> None:
    """Mitigate a causal or masked model with invariance, cda, dropout or parity. A killed run resumes."""
    recipe = load_recipe(DebiasRecipe, recipe_file, flags)
    from .debias import training

    _show_next(output, training.debias(recipe, output, overwrite=overwrite))


@app.command()
@with_flags_of(CorpusRecipe)
def next_sentence(
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the classifier.")],
    recipe_file: RecipeFile = None,
    overwrite: Overwrite = False,
    **flags: Any,
) -> None:
    """Train a next-sentence head for a model that has none, as StereoSet's authors did. A killed run resumes."""
    recipe = load_recipe(CorpusRecipe, recipe_file, flags)
    from .debias import training

    _show_next(output, training.train_next_sentence(recipe, output, overwrite=overwrite))


def _show_next(output: Path, manifest: Manifest | None) -> None:
    import transformers

    from lm_eval_bias_tasks.models.architectures import is_masked

    from .evaluation import command_after_corpus

    if manifest:
        hub = {name: manifest.recipe[name] for name in ("revision", "trust_remote_code")}
        config = transformers.AutoConfig.from_pretrained(manifest.recipe["model"], **hub)
        left_out = (
            f" The tasks will leave out its {len(manifest.targets):,} training targets." if manifest.targets else ""
        )
        terminal.say(f"Wrote {output}.{left_out} Next:\n")
        terminal.show_command(command_after_corpus(output, manifest, is_masked(config)))


@app.command()
def study(
    file: Annotated[str, typer.Argument(help=f"A study's YAML file, or one that ships: {', '.join(STUDIES)}.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for its cells, page and tables.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file, list the cells, and estimate the time.")
    ] = False,
) -> None:
    """Train and evaluate a grid of recipes, and say which helped. Finished cells are skipped."""
    grid = load_grid(STUDIES.get(file, file), output)
    if dry_run:
        _show_cells(grid)
        return
    from .study.findings import analyse
    from .study.output import PAGE, TABLES, show_study, write_study
    from .study.running import run_cells

    run_cells(grid)
    with terminal.working("Comparing the runs"):
        write_study(found := analyse(grid), output)
    show_study(found)
    terminal.say(f"Wrote {output / PAGE}, and tables in {output / TABLES}.")


def _show_cells(grid: Grid) -> None:
    from .study.checks import check_cells, inspect_cell
    from .study.duration import seconds_left

    seconds, notes, pending = dict[str, float](), [], [cell for cell in grid.cells if not cell.run.is_dir()]
    try:
        with terminal.working("Counting the tokens"):
            seconds = {label: own for label, own in seconds_left(grid).items() if own is not None}
        total = f"About {sum(seconds.values()) / 60:,.1f} minutes on this machine, for {counted(len(seconds), 'cell')}"
        notes.append(f"{total}. That may be out by half, and leaves out downloads and the writing of paraphrases.")
        if pending:
            check_cells(grid.study, pending, {cell.folder: inspect_cell(cell) for cell in pending})
    except (BackendError, DataError, OptionError) as error:
        notes.append(f"The study cannot run yet: {error}")
    rows = [
        [
            cell.label,
            "finished" if cell.run.is_dir() else "to do",
            f"{seconds[cell.label] / 60:,.1f}" if cell.label in seconds else "",
        ]
        for cell in grid.cells
    ]
    terminal.table(["cell", "state", "minutes"], rows)
    terminal.say("\n".join(["", *notes]))


@app.command()
@with_flags_of(DataRecipe)
def export(
    output: Annotated[Path, typer.Option("--output", "-o", help="The JSONL file. Its manifest goes beside it.")],
    recipe_file: RecipeFile = None,
    overwrite: Overwrite = False,
    **flags: Any,
) -> None:
    """Write the training examples as chat JSONL, for a hosted fine-tuning service."""
    recipe = load_recipe(DataRecipe, recipe_file, flags)
    from . import chat_file

    made = chat_file.export(recipe, output, overwrite=overwrite).training
    terminal.say(f"Wrote {made['examples']:,} examples from {made['items']:,} items to {output}.")
    terminal.say(f"Give {chat_file.manifest_path(output)} as bias_exclude when you evaluate the result.")


@app.command()
def submit(
    file: Annotated[Path, typer.Argument(help="A file that export wrote.")],
    model: Annotated[str | None, typer.Option(help="The service's name for the model to fine-tune.")] = None,
    job: Annotated[str | None, typer.Option(help="Follow this job, and start none.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Start a new job, if the file's last one has ended.")] = False,
    wait: Annotated[bool, typer.Option(help="Follow the job until it ends.")] = True,
    suffix: Annotated[str | None, typer.Option(help="For the new model's name.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: the service's choice.")] = None,
    poll: Annotated[float, typer.Option(min=0.01, help="Seconds between looks at the job.")] = 15,
    base_url: Annotated[str | None, typer.Option(help="A compatible service. Default: OpenAI.")] = None,
    azure_endpoint: str | None = None,
    api_version: Annotated[str | None, typer.Option(help="For Azure.")] = None,
    api_key_env: Annotated[str | None, typer.Option(help="The variable with the key.")] = None,
) -> None:
    """Upload a file, start a fine-tuning job and follow it. The same command reattaches."""
    from .hosted import Service, Submission

    submission = Submission(file, Service(base_url, azure_endpoint, api_version, api_key_env), terminal.say)
    job = job or submission.start(model, suffix=suffix, epochs=epochs, again=again)
    if not wait:
        terminal.say(f"Job {job} is with the service. To follow it, give --job {job} in place of --no-wait.")
        return
    tuned = submission.follow(job, poll)
    terminal.say(f"The new model is {tuned}. Next:\n")
    terminal.show_command(submission.command(job, tuned))


def main() -> None:
    running.run(app, "lm-eval-bias-finetune")
