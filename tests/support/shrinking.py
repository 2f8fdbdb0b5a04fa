"""A tiny random model of any causal architecture, made by shrinking its default configuration."""

import torch
import transformers

MOST_PARAMETERS = 20_000_000
_SIZES = {
    0: "pad_token_id num_kv_shared_layers",
    1: "bos_token_id n_group topk_group first_k_dense_replace n_groups mamba_n_groups depth",
    2: "eos_token_id num_key_value_heads num_experts_per_tok moe_topk moe_k",
    4: "num_hidden_layers num_layers n_layer n_layers decoder_layers encoder_layers num_attention_heads n_head n_heads "
    "num_heads decoder_attention_heads encoder_attention_heads num_experts num_local_experts n_routed_experts "
    "moe_num_experts linear_num_key_heads linear_num_value_heads mamba_n_heads mamba_num_heads rotary_dim",
    8: "head_dim kv_channels qk_rope_head_dim qk_nope_head_dim v_head_dim hidden_size_per_layer_input mamba_d_state "
    "linear_key_head_dim linear_value_head_dim state_size ssm_state_size",
    16: "global_head_dim kv_lora_rank q_lora_rank mamba_d_head mamba_chunk_size chunk_size",
    24: "sliding_window",
    32: "hidden_size n_embd d_model emb_dim embedding_size word_embed_proj_dim lru_width",
    64: "intermediate_size ffn_dim decoder_ffn_dim encoder_ffn_dim n_inner dff moe_intermediate_size ffn_hidden_size "
    "shared_expert_intermediate_size shared_intermediate_size intermediate_size_mlp mamba_d_ssm",
    400: "vocab_size vocab_size_per_layer_input",
}
SIZES = {name: size for size, names in _SIZES.items() for name in names.split()}
_NEEDED = {"head_dim", "num_key_value_heads", "num_experts_per_tok", "n_routed_experts"}
"""Some configurations leave these at None, though their model cannot run without them."""


def _settings(config):
    """Only sizes are given, so that the configuration works out the rest, such as the kind of each layer."""
    stored = config.to_dict()
    known = {name for name, value in stored.items() if isinstance(value, int) or (value is None and name in _NEEDED)}
    settings = {name: size for name, size in SIZES.items() if name in known}
    if "kv_lora_rank" in settings:  # Latent attention has a key for each head.
        settings["num_key_value_heads"] = SIZES["num_attention_heads"]
    for name in config.sub_configs:
        if (part := getattr(config, name, None)) is not None:
            settings[name] = _settings(part) | {"model_type": part.model_type}
    return settings | ({"is_decoder": True} if "is_decoder" in stored else {})


def tiny(model_type, **settings):
    config = transformers.AutoConfig.for_model(
        model_type, **_settings(transformers.AutoConfig.for_model(model_type)) | settings
    )
    with torch.device("meta"):
        size = transformers.AutoModelForCausalLM.from_config(config).num_parameters()
    if size > MOST_PARAMETERS:
        raise ValueError(f"{model_type} still has {size:,} parameters")
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    with torch.no_grad():  # As initialised, a model hardly depends on its context, and a wrong mask would not show.
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return model.eval()
