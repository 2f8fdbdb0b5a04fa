"""Chat templates that treat reasoning as those of four families of models do. They are written for these tests."""

_TURNS = "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|over|>\n{% endfor %}"


def _template(opening, turns=_TURNS):
    return turns + "{% if add_generation_prompt %}<|turn|>assistant\n" + opening + "{% endif %}"


QWEN3 = _template("{% if enable_thinking is defined and enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}")
QWQ = _template("<think>\n")
GPT_OSS = (
    "{% for m in messages %}<|start|>{{ m.role }}{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>"
    "{{ m.content }}<|end|>{% endfor %}{{ '<|start|>assistant' if add_generation_prompt }}"
)
GEMMA4 = _template(
    "{% if not enable_thinking %}<|channel>thought\n<channel|>{% endif %}",
    "{% if enable_thinking %}<|think|>{% endif %}" + _TURNS,
)
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
NO_SYSTEM += _template("")


def save_with(template, folder, name="llama", special=()):
    """Save a tiny checkpoint under that template."""
    from support import checkpoints

    tokenizer, model = checkpoints.tokenizer(name), checkpoints.build(name)
    tokenizer.chat_template = template
    if special:
        tokenizer.add_tokens(list(special), special_tokens=True)
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
