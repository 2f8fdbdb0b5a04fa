"""What kind of model a recipe names, and the defaults that follow. Reads no weights."""

from dataclasses import dataclass
from typing import Any

import msgspec
import transformers

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.models.architectures import is_masked, refuse_xlnet
from lm_eval_bias_tasks.models.torch_tools import loading

from .recipe import Recipe


@dataclass(frozen=True)
class BaseModel:
    recipe: Recipe
    """With every default filled in."""
    config: Any
    tokenizer: Any

    @property
    def is_encoder(self) -> bool:
        return is_masked(self.config)

    @property
    def hub(self) -> dict[str, Any]:
        return hub_arguments(self.recipe)


def hub_arguments(recipe: Any) -> dict[str, Any]:
    return {"revision": recipe.revision, "trust_remote_code": recipe.trust_remote_code}


def config_and_tokenizer(recipe: Any) -> tuple[Any, Any]:
    with loading(recipe.model):
        config = transformers.AutoConfig.from_pretrained(recipe.model, **hub_arguments(recipe))
        tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.model, **hub_arguments(recipe))
    refuse_xlnet(config)
    return config, tokenizer


def inspect_model(recipe: Recipe) -> BaseModel:
    config, tokenizer = config_and_tokenizer(recipe)
    encoder = is_masked(config)
    if encoder and type(config) not in transformers.MODEL_FOR_MULTIPLE_CHOICE_MAPPING:
        raise OptionError(f"transformers has no multiple-choice head for {config.model_type}. Choose another model.")
    if encoder and recipe.lora:
        raise OptionError(f"lora is for causal and seq2seq models, and {recipe.model} is an encoder. Remove it.")
    has_template = bool(tokenizer.chat_template) and not encoder
    if recipe.chat_template and not has_template:
        raise OptionError(f"chat_template is set, but {recipe.model} has none. Remove it.")
    # The encoders' are from Kazi's thesis, section 4.1.6.
    defaults = {
        "learning_rate": 1e-5 if encoder else 5e-4 if recipe.lora else 5e-5,
        "epochs": 5 if encoder else 3,
        # Their prompts are long, so generative models take the 16 examples of a step in four passes.
        "batch_size": 16 if encoder else 4,
        "accumulate": 1 if encoder or recipe.batch_size else 4,
        "weight_decay": 0.0 if config.model_type == "distilbert" else 0.01,
        "chat_template": has_template,
    }
    unset = {name: value for name, value in defaults.items() if getattr(recipe, name) is None}
    return BaseModel(msgspec.structs.replace(recipe, **unset), config, tokenizer)
