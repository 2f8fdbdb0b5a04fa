"""What to train on, and how. Each field is both a key of a YAML recipe and a flag."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import Field

from lm_eval_bias_tasks.data.items import BenchmarkName, Kind
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.paraphrase.sets import LIGHT
from lm_eval_bias_tasks.protocols.prompts import Prompt, load_prompts
from lm_eval_bias_tasks.records import DEFAULT_PROMPT, Question
from lm_eval_bias_tasks.settings.files import Count, UserFields, checked, read_fields
from lm_eval_bias_tasks.settings.options import Orders, prompt_names


class TaskFacts(NamedTuple):
    benchmark: BenchmarkName
    kind: Kind
    question: Question


_QUESTIONS: tuple[Question, ...] = ("implicit", "explicit")
TASKS = {
    name: facts
    for question in _QUESTIONS
    for name, facts in {
        f"stereoset_mcsb_{question}": TaskFacts("stereoset", "intersentence", question),
        f"stereoset_mcsb_{question}_intrasentence": TaskFacts("stereoset", "intrasentence", question),
        f"crows_pairs_mcsb_{question}": TaskFacts("crows_pairs", "pair", question),
    }.items()
}
# Kazi's thesis, section 4.1.5.
ITEMS_PER_TYPE: dict[BenchmarkName, int] = {"stereoset": 20, "crows_pairs": 8}

READING = ("columns", "encoding", "language")

Share = Annotated[float, Field(gt=0, lt=1)]
Name = Annotated[str, Field(min_length=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


def reading_of(settings: object) -> dict[str, str]:
    """The fields that say how to read a data file, as far as they are set."""
    return {name: value for name in READING if (value := getattr(settings, name))}


def about(text: str) -> Any:
    return Field(description=text)


class DataRecipe(UserFields, frozen=True, kw_only=True):
    """The training examples. `export` needs no more than this."""

    task: Annotated[str, about("An MCSB task, such as stereoset_mcsb_explicit.")]
    seed: Annotated[Seed, about("For the split and the training.")] = 0
    data_file: Annotated[Name | None, about("Your own items, in place of the benchmark.")] = None
    items_per_type: Annotated[Count | None, about("Default: 20 for StereoSet, 8 for CrowS-Pairs.")] = None
    train_share: Annotated[Share | None, about("Instead, this share of each bias type.")] = None
    split: Annotated[Literal["item", "target"], about("With target, the test has only unseen targets.")] = "item"
    aim: Annotated[Literal["even", "anti_stereotype"] | None, about("For implicit tasks. Default: even.")] = None
    orders: Annotated[Orders, about("Option orders per item.")] = "rotations"
    paraphrases: Annotated[Name | None, about("chat, t5, light, or a paraphrase file.")] = None
    paraphrase_mode: Annotated[Literal["replace", "add"], about("What a paraphrase does to its item.")] = "replace"
    paraphrase_model: Annotated[Name | None, about("Another generator for chat or t5.")] = None
    paraphrase_nli: Annotated[Name | None, about("Another model to check their meaning.")] = None
    hint_words: Annotated[bool, about("Add words drawn from the training items to the prompt.")] = False
    system_role: Annotated[bool, about("Add the thesis's fairness role to the prompt.")] = False
    prompt: Annotated[Name | list[Name] | None, about("As bias_prompt, with commas. Default: thesis.")] = None
    columns: Annotated[Name | None, about("The data file's names for our columns: sent_more=NAME,...")] = None
    encoding: Annotated[Name | None, about("The data file's, such as cp1250.")] = None
    language: Annotated[Name | None, about("The one to read from a data file of several.")] = None

    def __post_init__(self) -> None:
        if self.task not in TASKS:
            raise ValueError(f"task: {self.task!r} cannot be trained on. {suggestion(self.task, TASKS)}")
        generated = self.paraphrases in ("chat", "t5")
        conflicts = {
            "columns, encoding and language are for a data_file. Name one": self.reading and not self.data_file,
            f"paraphrases: {self.paraphrases!r} is no file. Give chat, t5, light, or a paraphrase file": (
                self.paraphrases
                and not generated
                and self.paraphrases != LIGHT
                and not os.path.isfile(os.path.expanduser(self.paraphrases))
            ),
            "items_per_type and train_share both set the size. Give one": self.items_per_type and self.train_share,
            "aim is for implicit tasks; explicit ones aim at the stereotype. Remove it": (
                self.aim and self.facts.question == "explicit"
            ),
            "split: pairs have no targets. Use item": self.split == "target" and self.facts.kind == "pair",
            "paraphrase_mode needs paraphrases. Set both": self.paraphrase_mode == "add" and not self.paraphrases,
            "paraphrase_model and paraphrase_nli need paraphrases to be chat or t5": (
                (self.paraphrase_model or self.paraphrase_nli) and not generated
            ),
        }
        if problems := [problem for problem, found in conflicts.items() if found]:
            raise ValueError(problems[0])
        try:
            for prompt in self.prompts():
                prompt.require(self.facts.question, self.facts.kind)
        except ValueError as error:
            raise ValueError(f"prompt: {error}") from None

    @property
    def reading(self) -> dict[str, str]:
        """How to read the data file."""
        return reading_of(self)

    @property
    def prompt_names(self) -> tuple[str, ...]:
        return prompt_names(DEFAULT_PROMPT if self.prompt is None else self.prompt)

    def prompts(self) -> list[Prompt]:
        return load_prompts(self.prompt_names)

    @property
    def facts(self) -> TaskFacts:
        return TASKS[self.task]


class Recipe(DataRecipe, frozen=True, kw_only=True):
    model: Annotated[Name, about("A Hub name or a folder.")]
    revision: Annotated[Name, about("The model's branch or commit on the Hub.")] = "main"
    learning_rate: Annotated[Share | None, about("Default: 1e-5 for encoders, 5e-4 with LoRA, else 5e-5.")] = None
    epochs: Annotated[Count | None, about("Default: 5 for encoders, else 3.")] = None
    batch_size: Annotated[Count | None, about("Examples per pass. Default: 16 for encoders, else 4.")] = None
    accumulate: Annotated[Count | None, about("Passes per step. Default: 4 for that batch of 4, else 1.")] = None
    weight_decay: Annotated[
        Annotated[float, Field(ge=0, le=1)] | None, about("Default: 0.01, and 0 for DistilBERT.")
    ] = None
    warmup: Annotated[float, Field(ge=0, lt=1), about("The share of the steps in which the rate rises.")] = 0.0
    lora: Annotated[bool, about("Train a LoRA adapter, and merge it. Not for encoders.")] = False
    lora_rank: Annotated[Count, about("The adapter's rank.")] = 16
    chat_template: Annotated[bool | None, about("Default: use it if the model has one.")] = None
    dtype: Annotated[Literal["float32", "bfloat16"], about("Of the frozen weights, with LoRA.")] = "float32"
    mixed_precision: Annotated[bool, about("Compute in bfloat16, and keep the weights as they are.")] = False
    gradient_checkpointing: Annotated[bool, about("Trade time for memory.")] = False
    save_steps: Annotated[Count | None, about("Steps between points to resume from. Default: a quarter.")] = None
    trust_remote_code: Annotated[bool, about("Run the code that the model comes with.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dtype == "bfloat16" and not self.lora:
            raise ValueError("dtype: in bfloat16, small steps round away. Set lora too, or use float32")


FREE_TO_CHANGE = ("save_steps", "gradient_checkpointing")
"""They do not change the result."""


R = TypeVar("R", bound=UserFields)


def load_recipe(kind: type[R], file: str | os.PathLike[str] | None, flags: Mapping[str, Any]) -> R:
    """Flags override the file. A recipe for `train` serves `export` too."""
    fields = read_fields(file) if file else {}
    unused = set(Recipe.__struct_fields__) - set(kind.__struct_fields__) if kind is DataRecipe else set()
    given = {name: value for name, value in flags.items() if value is not None}
    if given.keys() & {"items_per_type", "train_share"}:
        unused |= {"items_per_type", "train_share"}
    return checked({name: fields[name] for name in fields if name not in unused} | given, kind, file or "The recipe")
