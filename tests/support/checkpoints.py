"""Tiny random checkpoints of real architectures, and small public models."""

import json

import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from support.items import pair_rows, stereoset_rows

SIZE = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 512}
DECODER = SIZE | {"intermediate_size": 64, "num_key_value_heads": 2}
ENCODER = SIZE | {"intermediate_size": 64}
RELATIVE = {"relative_attention": True, "position_biased_input": False, "pos_att_type": ["p2c", "c2p"]}
DEBERTA = ENCODER | RELATIVE | {"position_buckets": 16, "pooler_hidden_size": 32}
CAUSAL, MASKED = transformers.AutoModelForCausalLM, transformers.AutoModelForMaskedLM
ARCHITECTURES = {
    "gpt2": (CAUSAL, "gpt2", SIZE),
    "llama": (CAUSAL, "llama", DECODER),
    "gpt_neox": (CAUSAL, "gpt_neox", ENCODER),
    "opt": (CAUSAL, "opt", SIZE | {"ffn_dim": 64, "word_embed_proj_dim": 32}),
    "mistral": (CAUSAL, "mistral", DECODER | {"sliding_window": 8}),
    "gpt_neo": (CAUSAL, "gpt_neo", SIZE | {"attention_types": [[["global", "local"], 1]], "window_size": 4}),
    "bloom": (CAUSAL, "bloom", {"hidden_size": 32, "n_layer": 2, "n_head": 4}),
    "mamba": (CAUSAL, "mamba", {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4}),
    "xlnet": (CAUSAL, "xlnet", {"d_model": 32, "n_layer": 1, "n_head": 4, "d_inner": 64, "d_head": 8}),
    "t5": (
        transformers.AutoModelForSeq2SeqLM,
        "t5",
        {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0},
    ),
    "bert": (transformers.AutoModelForPreTraining, "bert", ENCODER),
    "bert_choice": (transformers.AutoModelForMultipleChoice, "bert", ENCODER),
    "bert_body": (transformers.AutoModel, "bert", ENCODER),
    "roberta": (MASKED, "roberta", ENCODER),
    "distilbert": (MASKED, "distilbert", SIZE | {"hidden_dim": 64}),
    "deberta": (transformers.AutoModel, "deberta-v2", DEBERTA),
    "deberta_nli": (transformers.AutoModelForSequenceClassification, "deberta-v2", DEBERTA | {"num_labels": 3}),
    "electra": (transformers.AutoModelForPreTraining, "electra", ENCODER | {"embedding_size": 16}),
}
SPECIAL = {"pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>", "mask_token": "<mask>"}
CHAT = "{% for m in messages %}{{ m.role }}\n{{ m.content }}\n{% endfor %}{{ 'assistant\n' if add_generation_prompt }}"


def tokenizer(name):
    """Byte-level pieces. Llama's adds a start token, GPT-2's none, and the encoders' wrap the text."""
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    text = [json.dumps(stereoset_rows(12) + pair_rows(6)), "User: A B C Assistant: Understood. answer with only " * 20]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=[*SPECIAL.values()], initial_alphabet=alphabet)
    core.train_from_iterator(text, trainer)
    is_encoder = "bert" in name or name == "electra"
    template = "<s> $A </s>" if is_encoder else {"llama": "<s> $A", "t5": "$A </s>"}.get(name, "$A")
    core.post_processor = processors.TemplateProcessing(
        single=template, pair=f"{template} $B:1 </s>:1", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    inputs = [
        "input_ids",
        "attention_mask",
        *(["token_type_ids"] if name.startswith(("bert", "deberta", "electra")) else []),
    ]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, chat_template=CHAT, model_input_names=inputs, model_max_length=510, **SPECIAL
    )


def build(name, seed=0):
    loader, model_type, size = ARCHITECTURES[name]
    ids = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    torch.manual_seed(seed)
    model = loader.from_config(transformers.AutoConfig.for_model(model_type, vocab_size=400, **ids, **size))
    with torch.no_grad():  # as initialised, a model hardly depends on its context, and a wrong mask would not show
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return model.eval()


def save(name, folder, model=None):
    (model or build(name)).save_pretrained(folder)
    tokenizer(name).save_pretrained(folder)
    return folder


def public(name):
    """Download a public model, or skip."""
    from huggingface_hub import snapshot_download

    try:
        return snapshot_download(
            name, allow_patterns=["*.json", "*.txt", "*.model", "model.safetensors"], ignore_patterns=["*/*"]
        )
    except OSError as error:
        pytest.skip(f"cannot download {name}: {type(error).__name__}")
