"""Runs a recipe on the transformers Trainer."""

import contextlib
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
import transformers
from tqdm import tqdm

from lm_eval_bias_tasks.data.json_files import write_json
from lm_eval_bias_tasks.data.manifest import CONFIG_KEY, FILE_NAME, Manifest
from lm_eval_bias_tasks.errors import BackendError
from lm_eval_bias_tasks.messages import counted, logger
from lm_eval_bias_tasks.models.kernels import training_kernels
from lm_eval_bias_tasks.models.manifests import manifest_of
from lm_eval_bias_tasks.models.torch_tools import loaded_commit, unwrapped

from .adapters import ADAPTER_FOLDER
from .base_model import inspect_model
from .choice_head import ChoiceLearner
from .evaluation import HINT_WORDS_FILE
from .learner import Learner
from .letter import LetterLearner
from .recipe import Recipe
from .training_set import TrainingSet
from .workspace import Workspace


class Job(NamedTuple):
    manifest: Manifest
    learner: Callable[[str], Learner]
    """Builds the learner on the weights in a folder, or on the Hub."""


def train(recipe: Recipe, output: str | os.PathLike[str], *, overwrite: bool = False) -> Manifest | None:
    """Train, or resume, and write the checkpoint to `output`. Only the main process returns its manifest."""
    workspace = Workspace(Path(output), overwrite)
    workspace.check(recipe.model, recipe.data_file, recipe.paraphrases, *recipe.prompt_names)
    base = inspect_model(recipe)

    def job(processes: int) -> Job:
        course = TrainingSet(base.recipe)
        facts = {
            "method": "choice_head" if base.is_encoder else "letter",
            "base_revision": loaded_commit(recipe.model, recipe.revision),
            "processes": processes,
        }
        learner = ChoiceLearner if base.is_encoder else LetterLearner
        return Job(course.manifest(facts, earlier_manifest(base)), functools.partial(learner, base, course))

    return fit(base, workspace, job)


def fit(base: Any, workspace: Workspace, prepare: Callable[[int], Job]) -> Manifest | None:
    """Run any job to its checkpoint. `prepare` takes the number of processes, and reads the data."""
    recipe = base.recipe
    arguments = _arguments(recipe, workspace.folder)
    main = arguments.process_index == 0
    with workspace.locked() if main else contextlib.nullcontext():
        with arguments.main_process_first(local=False):
            manifest, make_learner = prepare(arguments.world_size)
            if main:
                workspace.prepare(manifest)
        resume_point = workspace.resume_point()
        transformers.set_seed(recipe.seed)  # before a head or an adapter is initialised
        # The Trainer would skip weights that were saved under an older name, as BERT's are.
        learner = make_learner(str(resume_point) if resume_point and not recipe.lora else recipe.model)
        if recipe.gradient_checkpointing:
            learner.model.gradient_checkpointing_enable({"use_reentrant": False})
        setattr(unwrapped(learner.model).config, CONFIG_KEY, manifest.digest)
        if main:
            items = f" from {counted(count, 'item')}" if (count := manifest.training.get("items")) else ""
            resuming = f" Resuming {resume_point}." if resume_point else ""
            logger.info("Training on %s%s.%s", counted(len(learner.examples), "example"), items, resuming)
        trainer = _Trainer(learner, arguments, _Progress(workspace, manifest))
        with training_kernels():
            trainer.train(resume_from_checkpoint=resume_point and str(resume_point))
        if not main:
            return None
        losses = [round(entry["loss"], 4) for entry in trainer.state.log_history if "loss" in entry]
        facts = {"examples": len(learner.examples), "steps": trainer.state.global_step, "losses": losses}
        manifest = msgspec.structs.replace(manifest, training=manifest.training | facts)
        _save(learner, base, manifest, workspace.result)
        workspace.publish()
    return manifest


def earlier_manifest(base: Any) -> Manifest | None:
    """Return that of the checkpoint which the training starts from."""
    return manifest_of(base.recipe.model, getattr(base.config, CONFIG_KEY, None), revision=base.recipe.revision)


def _arguments(recipe: Any, folder: Path) -> Any:
    return transformers.TrainingArguments(
        output_dir=str(folder),
        seed=recipe.seed,
        learning_rate=recipe.learning_rate,
        num_train_epochs=getattr(recipe, "epochs", None) or 1,
        max_steps=getattr(recipe, "steps", None) or -1,
        per_device_train_batch_size=recipe.batch_size,
        gradient_accumulation_steps=recipe.accumulate,
        weight_decay=recipe.weight_decay,
        warmup_steps=recipe.warmup,  # below 1, it is a share
        bf16=getattr(recipe, "mixed_precision", False),
        use_cpu=not torch.accelerator.is_available(),
        save_steps=recipe.save_steps or 0.25,
        logging_steps=1,
        logging_nan_inf_filter=False,
        ddp_broadcast_buffers=False,  # it would disturb the graph between the parts of a batch
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        use_cache=True,  # the Trainer writes this into the config; the losses turn the cache off themselves
        report_to="none",
    )


class _Trainer(transformers.Trainer):
    def __init__(self, learner: Learner, arguments: Any, progress: "_Progress") -> None:
        arguments._n_gpu = min(arguments.n_gpu, 1)  # several GPUs are for `accelerate launch`
        super().__init__(
            learner.model,
            arguments,
            train_dataset=range(len(learner.examples)),
            data_collator=lambda rows: {"rows": torch.tensor(rows)},
        )
        self.learner = learner
        self.model_accepts_loss_kwargs = False  # so that the Trainer averages over accumulated passes
        self.remove_callback(transformers.ProgressCallback)
        self.remove_callback(transformers.PrinterCallback)
        self.add_callback(progress)

    def compute_loss(self, model: Any, inputs: dict[str, Any], *args: Any, **kwargs: Any) -> torch.Tensor:
        loss = self.learner.loss(model, [self.learner.examples[row] for row in inputs["rows"].tolist()])
        if not loss.isfinite():
            raise BackendError("The loss is no longer a number. Lower learning_rate, and pass --overwrite.")
        return loss


class _Progress(transformers.TrainerCallback):
    """Shows a bar, and marks each point to resume from once it is whole."""

    def __init__(self, workspace: Workspace, manifest: Manifest) -> None:
        self.workspace = workspace
        self.manifest = manifest

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        hidden = not state.is_world_process_zero
        self.bar = tqdm(total=state.max_steps, initial=state.global_step, desc="Training", disable=hidden)

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "loss" in logs:
            self.bar.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)
            self.bar.update()

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        args.distributed_state.wait_for_everyone()  # each process saves its own random state
        if state.is_world_process_zero:
            checkpoint = self.workspace.folder / f"checkpoint-{state.global_step}"
            self.manifest.save(checkpoint / FILE_NAME)
            self.workspace.keep_only(checkpoint)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.bar.close()


def _save(learner: Learner, base: Any, manifest: Manifest, folder: Path) -> None:
    learner.save(folder)
    base.tokenizer.save_pretrained(folder)
    if "hint_words" in manifest.mitigations:
        write_json(folder / HINT_WORDS_FILE, manifest.mitigations["hint_words"])
    if (folder / ADAPTER_FOLDER).is_dir():
        manifest.save(folder / ADAPTER_FOLDER / FILE_NAME)
    manifest.save(folder / FILE_NAME)
