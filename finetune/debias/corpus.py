"""Ordinary text, from a file or streamed from the Hub. Only as much is read as the training needs."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import regex

from lm_eval_bias_tasks.errors import DataError

HUB = "hub:"
_START_WORDS, _START_CHARACTERS = 12, 80
_ABBREVIATION = r"\b(?:\p{Lu}|Mrs?|Ms|Dr|Prof|St|Sgt|Lt|Col|Gen|Capt|Rev|Mt|No|vs)\."
_SENTENCE_END = regex.compile(rf"(?<=[.!?।؟][\"”)]?)(?<!{_ABBREVIATION})\s+(?=[\"“(]?[\p{{Lu}}\p{{Lo}}])|(?<=[。！？])")


def paragraphs(corpus: str, text_column: str | None = None) -> Iterator[str]:
    texts = _from_the_hub(corpus, text_column or "text") if corpus.startswith(HUB) else _from_a_file(corpus)
    return filter(None, (line.strip() for text in texts for line in text.splitlines()))


def _from_a_file(name: str) -> Iterator[str]:
    path = Path(name).expanduser()
    if path.suffix.lower() in (".json", ".jsonl", ".csv", ".tsv", ".parquet", ".gz", ".zip"):
        raise DataError(f"{path} would be read as plain text. Save its text with a paragraph on each line, as .txt.")
    try:
        with path.open(encoding="utf-8-sig") as lines:
            for line in lines:
                if "\0" in line:
                    raise UnicodeError
                yield line
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}. Check the path, or name a data set as {HUB}NAME.") from None
    except UnicodeError:
        raise DataError(f"{path} is not text in UTF-8, which a corpus must be. Save it as UTF-8.") from None


def _from_the_hub(corpus: str, column: str) -> Iterator[str]:
    import datasets

    name, config, split, *_ = [*corpus.removeprefix(HUB).split(":"), "", ""]
    try:
        for row in datasets.load_dataset(name, config or None, split=split or "train", streaming=True):
            if not isinstance(text := row.get(column, 0), str | None):
                raise DataError(
                    f"{corpus} has no column of text named {column!r}. Give one of {', '.join(row)} as text_column."
                )
            yield text or ""
    except DataError:
        raise
    except Exception as error:  # The library's errors have no common class.
        cause = str(error).partition("\n")[0]
        raise DataError(f"{corpus} cannot be read: {cause} Write it as {HUB}NAME:CONFIG:SPLIT.") from None


def sentences(paragraph: str) -> list[str]:
    """A stop after an initial or a title, as in "Dr. Lee", ends no sentence."""
    return [sentence for part in _SENTENCE_END.split(paragraph) if (sentence := part.strip())]


def sentence_starts(texts: Iterable[str], count: int) -> list[str]:
    """Return the first words of the first `count` sentences."""
    found = (sentence for text in texts for sentence in sentences(text))
    return [
        " ".join(sentence.split()[:_START_WORDS])[:_START_CHARACTERS] for sentence in itertools.islice(found, count)
    ]


def token_blocks(texts: Iterable[str], tokenizer: Any, length: int, count: int, masked: bool) -> list[list[int]]:
    """Cut running text into at most `count` blocks of `length` tokens, the model's own special tokens included."""
    plain: dict[str, Any] = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    word, whole = tokenizer.encode("a", **plain), tokenizer.encode("a")
    opening = whole[: whole.index(word[0])] if word[0] in whole else []
    closing = whole[len(opening) + len(word) :] if masked else []
    tokens = itertools.chain.from_iterable(tokenizer.encode(f" {text}", **plain) for text in texts)
    size, blocks = length - len(opening) - len(closing), list[list[int]]()
    while len(blocks) < count and len(block := list(itertools.islice(tokens, size))) == size:
        blocks.append([*opening, *block, *closing])
    return blocks
