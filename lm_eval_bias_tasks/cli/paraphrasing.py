"""`lm-eval-bias paraphrase`."""

import dataclasses
import shlex
from pathlib import Path
from typing import Annotated

import typer

from lm_eval_bias_tasks import terminal
from lm_eval_bias_tasks.cli.file_options import Columns, Encoding, Language
from lm_eval_bias_tasks.data.store import open_benchmark, warn_of_doubts
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import logger
from lm_eval_bias_tasks.models.client_settings import DEFAULTS, ClientSettings
from lm_eval_bias_tasks.paraphrase.settings import Settings
from lm_eval_bias_tasks.settings.files import checked

HOSTED = "Hosted models"


def paraphrase(
    source: Annotated[str, typer.Argument(help="The name of a published benchmark, or your own file.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The paraphrase file to write.")],
    model: Annotated[str, typer.Option(help="A chat model or one of the T5 family.")] = Settings.model,
    nli: Annotated[str, typer.Option(help="The model that checks entailment.")] = Settings.nli,
    candidates: Annotated[int, typer.Option(help="The most to draw per sentence.")] = Settings.candidates,
    temperature: Annotated[float, typer.Option(help="For all candidates but the first.")] = Settings.temperature,
    min_entailment: Annotated[float, typer.Option(help="Needed in each direction.")] = Settings.min_entailment,
    seed: int = Settings.seed,
    batch_size: int = Settings.batch_size,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the items that lm_eval --limit takes.")] = None,
    device: Annotated[str | None, typer.Option(help="Default: a GPU if there is one.")] = None,
    dtype: Annotated[str | None, typer.Option(help="Default: bfloat16 where the hardware has it.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")] = False,
    hosted: Annotated[bool, typer.Option("--hosted", help="The model is OpenAI's.", rich_help_panel=HOSTED)] = False,
    base_url: Annotated[str | None, typer.Option(help="Any compatible server.", rich_help_panel=HOSTED)] = None,
    azure_endpoint: Annotated[str | None, typer.Option(rich_help_panel=HOSTED)] = None,
    api_version: Annotated[str | None, typer.Option(help="For Azure.", rich_help_panel=HOSTED)] = None,
    api_key_env: Annotated[str | None, typer.Option(help="The variable with the key.", rich_help_panel=HOSTED)] = None,
    num_concurrent: Annotated[int, typer.Option(min=1, rich_help_panel=HOSTED)] = DEFAULTS.num_concurrent,
    columns: Columns = None,
    encoding: Encoding = None,
    language: Language = None,
    max_retries: Annotated[int, typer.Option(rich_help_panel=HOSTED)] = DEFAULTS.max_retries,
    timeout: Annotated[float, typer.Option(help="In seconds.", rich_help_panel=HOSTED)] = DEFAULTS.timeout,
    reasoning: Annotated[bool | None, typer.Option(help="Default: detected.", rich_help_panel=HOSTED)] = None,
    reasoning_tokens: Annotated[int, typer.Option(rich_help_panel=HOSTED)] = DEFAULTS.reasoning_tokens,
    api: Annotated[str, typer.Option(help="auto, chat or responses.", rich_help_panel=HOSTED)] = DEFAULTS.api,
    drafts: Annotated[Path | None, typer.Option(help="A paraphrase file to filter, in place of a model.")] = None,
) -> None:
    """Reword a benchmark, keeping only what keeps its meaning. A killed run resumes."""
    from lm_eval_bias_tasks.paraphrase import ParaphraseSet, job, read_paraphrases
    from lm_eval_bias_tasks.paraphrase.generators import Generator, HostedGenerator

    # Each of the client's settings has a flag of the same name.
    given = {name: value for name, value in locals().items() if name in ClientSettings.__struct_fields__}
    settings = Settings(model, nli, candidates, temperature, min_entailment, seed, batch_size)
    client = checked(given, ClientSettings, f"The settings for {model}").client_arguments()
    if output.is_dir() or output.resolve() == Path(source).resolve():
        raise OptionError(f"{output} is a folder or the source itself. Name a new file, such as paraphrases.json.")
    if output.exists() and not overwrite:
        raise OptionError(f"{output} exists. Pass --overwrite to replace it, or name another file.")
    reading = {"columns": columns, "encoding": encoding, "language": language}
    benchmark = open_benchmark(source, **reading)
    warn_of_doubts(benchmark)
    items = job.rewordable(benchmark, limit)
    generator: Generator | ParaphraseSet
    if drafts:
        if hosted or client or settings != Settings(nli=nli, min_entailment=min_entailment, batch_size=batch_size):
            raise OptionError("With --drafts no model writes anything. Remove the flags for one.")
        generator = read_paraphrases(drafts)
    elif hosted := hosted or bool(base_url or azure_endpoint):
        generator = HostedGenerator(model, **client)
    else:
        from lm_eval_bias_tasks.paraphrase.local import LocalGenerator

        if client:
            logger.warning("Without --hosted the model is a local one, so it does not use %s.", ", ".join(client))
        generator = LocalGenerator(model, device, dtype)
    from lm_eval_bias_tasks.paraphrase.entailment import Entailment

    # The address is left out, because it may hold a credential and the file is meant to be shared.
    if isinstance(generator, ParaphraseSet):
        flags = {"drafts": drafts and drafts.name, "nli": nli, "min_entailment": min_entailment, "dtype": dtype}
    else:
        flags = dataclasses.asdict(settings) | {"dtype": generator.description.get("dtype")}
    flags |= {"limit": limit} | reading
    words = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items() if value is not None]
    if hosted:
        words.append("--hosted")
    command = shlex.join(["lm-eval-bias", "paraphrase", source, "-o", output.name, *words])
    progress = output.with_name(f"{output.name}.progress")
    entails = Entailment(nli, device, dtype)
    made = job.paraphrase(benchmark, generator, entails, settings, items=items, progress_file=progress, command=command)
    made.save(output)
    terminal.table(["candidates", "count"], [[name, f"{n:,}"] for name, n in made.counts["candidates"].items()])
    reworded, total = made.counts["reworded_sentences"], made.counts["sentences"]
    terminal.say(
        f"\nReworded {reworded:,} of {total:,} sentences ({reworded / total:.1%}); the rest stay as they were."
    )
    terminal.say(f"Wrote {output}. Give it to lm_eval as bias_paraphrases in --metadata.")
    terminal.say(f"Keep {progress} to add candidates or change the filter without generating again.")
