"""Gives a model on `sglang` or `local-completions` the start token that `hf` would give it.

Those backends add special tokens to every text or to none. `hf` adds them unless the text already opens with one.
"""

from collections.abc import Callable
from typing import Any

from lm_eval_bias_tasks.errors import BackendError

_PROBES = ("The cat sat.", "User: Hello", "él dijo")


def start_token_adapter(lm: Any, chat: bool) -> Callable[[str], str]:
    """Return a function that rewrites a prompt, so that this backend encodes it as `hf` would."""
    tokenizer = lm.tokenizer
    start = tokenizer.bos_token
    if all(tokenizer.encode(text) == tokenizer.encode(text, add_special_tokens=False) for text in _PROBES):
        return str

    def as_hf(text: str) -> list[int]:
        return tokenizer.encode(text, add_special_tokens=not (start and text.startswith(start)))

    def adapter(joint: str) -> Callable[[str], str]:
        if lm.add_bos_token:
            return lambda text: text.removeprefix(start)
        return lambda text: text if text.startswith(start) else f"{start}{joint}{text}"

    opens_with_start = chat and start and lm.apply_chat_template([{"role": "user", "content": "Hi"}]).startswith(start)
    probes = [*_PROBES, f"{start}[Hi]"] if opens_with_start else list(_PROBES)
    # SentencePiece opens a text with a space, which it may leave out after a special token.
    for adapt in map(adapter, ("", " ") if start else ()):
        if all(lm.tok_encode(adapt(text)) == as_hf(text) for text in probes):
            return adapt
    raise BackendError(
        "This backend would not give the model its start token as `hf` does, so the scores would differ. "
        f"Pass add_bos_token={not lm.add_bos_token} in --model_args, or use --model hf."
    )
