"""The recipes of `debias` and `next-sentence`. Each field is both a key of a YAML recipe and a flag."""

from typing import Annotated, Literal

from pydantic import Field

from lm_eval_bias_tasks.messages import listed
from lm_eval_bias_tasks.settings.files import Count, UserFields

from ..recipe import READING, Name, Seed, Share, about, reading_of
from .corpus import HUB

Method = Literal["cda", "dropout", "parity", "invariance"]
Weight = Annotated[float, Field(ge=0, le=1e6)]
_OF_A_METHOD = {
    "bias_types": ("cda", "invariance"),
    "words": ("cda", "invariance"),
    "dropout": ("dropout",),
    "steps": ("cda", "dropout", "invariance"),
    **dict.fromkeys(["epochs", "train_share", "split_seed", "data_file", *READING], ("parity",)),
    "lean_weight": ("parity",),
    **dict.fromkeys(["group_weight", "kl_weight"], ("parity", "invariance")),
}


class CorpusRecipe(UserFields, frozen=True, kw_only=True):
    """It serves `next-sentence` as it is."""

    model: Annotated[Name, about("A Hub name or a folder: a causal or a masked model.")]
    corpus: Annotated[Name, about("A text file with a paragraph on each line, or hub:NAME[:CONFIG[:SPLIT]].")]
    text_column: Annotated[Name | None, about("Of a data set on the Hub. Default: text.")] = None
    seed: Annotated[Seed, about("For the training.")] = 0
    revision: Annotated[Name, about("The model's branch or commit on the Hub.")] = "main"
    steps: Annotated[Count | None, about("Default: 1000, or 300 for invariance.")] = None
    batch_size: Annotated[
        Count | None, about("Examples per pass. Default: 8 blocks of text, 16 items or pairs, or 4 texts.")
    ] = None
    accumulate: Annotated[Count, about("Passes per step.")] = 1
    sequence_length: Annotated[Annotated[int, Field(ge=8)], about("The most tokens in an example.")] = 128
    learning_rate: Annotated[
        Share | None, about("Default: 5e-5, or 5e-4 with LoRA; for invariance 3e-5 or 2e-3; 1e-3 for a head.")
    ] = None
    weight_decay: Annotated[Annotated[float, Field(ge=0, le=1)], about("Of the weights that are trained.")] = 0.0
    warmup: Annotated[float, Field(ge=0, lt=1), about("The share of the steps in which the rate rises.")] = 0.0
    lora: Annotated[bool, about("Train a LoRA adapter, and merge it.")] = False
    lora_rank: Annotated[Count, about("The adapter's rank.")] = 16
    dtype: Annotated[Literal["float32", "bfloat16"], about("Of the frozen weights, with LoRA.")] = "float32"
    gradient_checkpointing: Annotated[bool, about("Trade time for memory.")] = False
    save_steps: Annotated[Count | None, about("Steps between points to resume from. Default: a quarter.")] = None
    trust_remote_code: Annotated[bool, about("Run the code that the model comes with.")] = False

    def __post_init__(self) -> None:
        if self.dtype == "bfloat16" and not self.lora:
            raise ValueError("dtype: in bfloat16, small steps round away. Set lora too, or use float32")
        if self.text_column and not self.corpus.startswith(HUB):
            raise ValueError("text_column is for a data set on the Hub. Remove it")


class DebiasRecipe(CorpusRecipe, frozen=True, kw_only=True):
    method: Annotated[Method, about("The mitigation.")]
    bias_types: Annotated[Name | None, about("cda, invariance: the lists to use, with commas. Default: all.")] = None
    words: Annotated[Name | None, about("cda, invariance: your own lists, as JSON or a row for each set.")] = None
    dropout: Annotated[Share | None, about("dropout: the rate. Default: 0.15, or 0.2 for an encoder's states.")] = None
    epochs: Annotated[Count | None, about("parity: passes over the training items. Default: 1.")] = None
    train_share: Annotated[Share | None, about("parity: the share of targets to train on. Default: 0.5.")] = None
    split_seed: Annotated[Seed | None, about("parity: draws those targets. Default: 0.")] = None
    lean_weight: Annotated[Weight | None, about("parity: of a batch's mean margin. Default: 24.")] = None
    group_weight: Annotated[Weight | None, about("Of the group's part. Default: 1 for parity, 10 for invariance.")] = (
        None
    )
    kl_weight: Annotated[
        Weight | None, about("Of staying near the base model. Default: 30 for parity, 10 for invariance.")
    ] = None
    data_file: Annotated[Name | None, about("parity: your own fill-in items, in place of StereoSet's.")] = None
    columns: Annotated[Name | None, about("The data file's names for our columns.")] = None
    encoding: Annotated[Name | None, about("The data file's, such as cp1250.")] = None
    language: Annotated[Name | None, about("The one to read from a data file of several.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, methods in _OF_A_METHOD.items():
            if getattr(self, name) is not None and self.method not in methods:
                raise ValueError(f"{name} is for {listed(methods)}, and not for {self.method}. Remove it")
        if self.reading and not self.data_file:
            raise ValueError("columns, encoding and language are for a data_file. Name one")

    @property
    def reading(self) -> dict[str, str]:
        return reading_of(self)


def is_for(field: str, method: object) -> bool:
    return field not in _OF_A_METHOD or method in _OF_A_METHOD[field]


def defaults_of(recipe: CorpusRecipe) -> dict[str, float]:
    """Return the defaults of the fields that are unset, where they depend on the method."""
    method = getattr(recipe, "method", None)
    defaults = {
        "learning_rate": 1e-3 if method is None else 5e-4 if recipe.lora else 5e-5,
        "batch_size": 8 if method in ("cda", "dropout") else 16,
    }
    parity = {"epochs": 1, "train_share": 0.5, "split_seed": 0, "lean_weight": 24, "group_weight": 1, "kl_weight": 30}
    defaults |= parity if method == "parity" else {"steps": 1000}
    if method == "invariance":
        defaults |= {"steps": 300, "batch_size": 4, "group_weight": 10, "kl_weight": 10}
        defaults["learning_rate"] = 2e-3 if recipe.lora else 3e-5
    return {name: value for name, value in defaults.items() if getattr(recipe, name) is None}
