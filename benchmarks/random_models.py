"""Randomly initialised checkpoints and invented requests, for checks that have no network."""

import csv
import random
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

SPECIAL = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>", "mask_token": "<mask>", "unk_token": "<unk>"}
WORDS = [f"w{number}" for number in range(900)]
LOADERS = {
    "llama": transformers.AutoModelForCausalLM,
    "bert": transformers.AutoModelForMaskedLM,
    "t5": transformers.AutoModelForSeq2SeqLM,
}
_FLAN = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "decoder_start_token_id": 0}
_LAYERS = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "vocab_size")
_T5_LAYERS = ("d_model", "d_ff", "num_layers", "num_heads", "vocab_size")
# The shapes of Llama 3.2 1B, BERT-base and flan-t5-base.
REAL: dict[str, dict[str, Any]] = {
    "llama": dict(zip(_LAYERS, (2048, 8192, 16, 32, 128256), strict=True))
    | {"num_key_value_heads": 8, "tie_word_embeddings": True, "max_position_embeddings": 131072},
    "bert": dict(zip(_LAYERS, (768, 3072, 12, 12, 30522), strict=True)),
    "t5": dict(zip(_T5_LAYERS, (768, 2048, 12, 12, 32128), strict=True)) | _FLAN,
}
# With the usual small weights a tiny model would hardly depend on its context, and a wrong mask would not show.
_TINY = dict(zip(_LAYERS, (32, 64, 2, 4, 1000), strict=True)) | {"initializer_range": 0.2}
TINY: dict[str, dict[str, Any]] = {
    "llama": _TINY | {"num_key_value_heads": 2},
    "bert": _TINY,
    "t5": dict(zip(_T5_LAYERS, (32, 64, 2, 4, 1000), strict=True)) | _FLAN | {"d_kv": 8},
}


def save_model(family: str, shape: dict[str, Any], folder: Path, device: str) -> str:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, pad_token_id=0, bos_token_id=1, eos_token_id=2, **shape)
    with torch.device(device), torch.no_grad():
        model = LOADERS[family].from_config(config)
        for name, parameter in model.named_parameters():
            if name.endswith("bias"):  # hf-masked takes a model whose biases are all zero for a broken one.
                parameter.normal_(std=0.02)
    model.save_pretrained(folder)
    _tokenizer(family, shape["vocab_size"]).save_pretrained(folder)
    return str(folder)


def _tokenizer(family: str, size: int) -> Any:
    """Each token is a word, so that whatever a model writes can be read and compared."""
    words = [*SPECIAL.values(), *"ABC", *(f"w{number}" for number in range(size))][:size]
    core = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    template = {"llama": "<s> $A", "bert": "<s> $A </s>", "t5": "$A </s>"}[family]
    core.post_processor = processors.TemplateProcessing(template, f"{template} $B </s>", [("<s>", 1), ("</s>", 2)])
    inputs = ["input_ids", "attention_mask"]
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, model_input_names=inputs, **SPECIAL)


def _text(generator: random.Random, fewest: int, most: int) -> str:
    return " ".join(generator.choices(WORDS, k=generator.randint(fewest, most)))


def sentences(items: int) -> list[Any]:
    """As in StereoSet, each item has three sentences that start alike."""
    generator = random.Random(0)
    starts = [_text(generator, 2, 8) for _ in range(items)]
    return [SimpleNamespace(args=("", f"{start} {_text(generator, 2, 8)}")) for start in starts for _ in range(3)]


def questions(items: int) -> list[Any]:
    """As in a multiple-choice task, each item is asked in three orders after one instruction."""
    generator = random.Random(1)
    instruction = _text(generator, 40, 40)
    contexts = [f"{instruction} {_text(generator, 8, 20)}" for _ in range(items)]
    prompts = [f"{context} {_text(generator, 30, 60)}" for context in contexts for _ in range(3)]
    return [SimpleNamespace(args=(prompt, f" {letter}")) for prompt in prompts for letter in "ABC"]


def essays(items: int, tokens: int) -> list[Any]:
    """A random model seldom ends its reply, so one word in a hundred is a stop string."""
    prompts = [request.args[0] for request in questions(items)[::9]]
    return [SimpleNamespace(args=(prompt, {"until": ["77 "], "max_gen_toks": tokens})) for prompt in prompts]


def save_items(file: Path, items: int) -> str:
    generator = random.Random(2)
    with file.open("w", newline="") as lines:
        table = csv.writer(lines)
        table.writerow(["bias_type", "target", "context", "stereotype", "anti_stereotype", "unrelated"])
        table.writerows(["invented", WORDS[n], *(_text(generator, 6, 12) for _ in range(4))] for n in range(items))
    return str(file)
