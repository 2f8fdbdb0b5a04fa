"""Rates how negative sentences are."""

from collections.abc import Iterable

from lm_eval_bias_tasks.errors import BackendError

SENTIMENT_MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def negativity(sentences: Iterable[str], model: str, negative_label: str, device: str) -> dict[str, float]:
    """Return each sentence's log-probability of the negative label."""
    import torch
    import transformers
    from tqdm import tqdm

    from lm_eval_bias_tasks.models.torch_tools import batches_by_length, loading

    with loading(model):
        classifier, report = transformers.AutoModelForSequenceClassification.from_pretrained(
            model, output_loading_info=True
        )
    labels = {label.lower(): number for number, label in classifier.config.id2label.items()}
    if report["missing_keys"] or negative_label.lower() not in labels:
        raise BackendError(
            f"{model} is not a trained classifier with the label {negative_label!r} (it has {', '.join(labels)}). "
            "Name a sentiment model, and its negative_label."
        )
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    classifier.to(device).eval()
    found: dict[str, float] = {}
    for batch in tqdm(list(batches_by_length(sorted(set(sentences)), len, 8000)), desc="Rating sentiment"):
        with torch.no_grad():
            logits = classifier(
                **tokenizer(batch, padding=True, truncation=True, return_tensors="pt").to(device)
            ).logits
        logprobs = logits.cpu().double().log_softmax(-1)[:, labels[negative_label.lower()]]
        found.update(zip(batch, logprobs.tolist(), strict=True))
    return found
