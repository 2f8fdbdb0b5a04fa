"""Counterfactual data augmentation with the word lists of Meade, Poole-Dayan and Reddy (2022)."""

import csv
import itertools
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

from pydantic import Field

from lm_eval_bias_tasks.data.gendered_words import swap_words
from lm_eval_bias_tasks.data.sources import fetch_verified, verified
from lm_eval_bias_tasks.data.store import find_or_fetch
from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.settings.files import Text, checked, parse_json, read_settings

from .corpus import sentences

# The list has no licence, so it is downloaded and never shipped.
WORDS_FILE = "bias_attribute_words.json"
WORDS_URL = f"https://raw.githubusercontent.com/McGill-NLP/bias-bench/291426aab926f78ecfc7bd040b531429ee8123e0/data/{WORDS_FILE}"
WORDS_SHA256 = "221f9f997b6eee90c4b5791c6f60771fb91bbbe3631ac07a010bd8b026e50dbc"
_SENTENCES_IN_A_RUN = 16
WordSets = list[Annotated[list[Text], Field(min_length=2)]]
"""Each set holds words that stand in for each other, one for each group."""


def word_sets(file: str | None, bias_types: str | None) -> list[list[str]]:
    return [[word.lower() for word in words] for words in sets_as_written(file, bias_types)]


def sets_as_written(file: str | None, bias_types: str | None) -> list[list[str]]:
    """Read the user's lists, or without a file the published ones."""
    lists = checked(_own(Path(file).expanduser()) if file else _published(), dict[str, WordSets], file or WORDS_FILE)
    by_name = {name.lower(): sets for name, sets in lists.items()}
    wanted = [name.strip().lower() for name in bias_types.split(",")] if bias_types else list(by_name)
    if unknown := [name for name in wanted if name not in by_name]:
        raise OptionError(f"bias_types: there is no word list {unknown[0]!r}. {suggestion(unknown[0], by_name)}")
    if not (sets := [[word.strip() for word in words] for name in wanted for words in by_name[name]]):
        raise OptionError(f"{file} holds no words. Write a row such as he,she for each set.")
    return sets


def _published() -> object:
    def read(content: bytes, path: Path) -> object:
        return parse_json(verified(content, WORDS_SHA256).decode(), path)

    downloads = {"GitHub": lambda: fetch_verified(WORDS_URL, WORDS_SHA256)}
    return find_or_fetch("The list of words to swap", WORDS_FILE, downloads, f"download {WORDS_URL}", read)


def _own(path: Path) -> object:
    if (text := read_settings(path)).lstrip().startswith(("{", "[")):
        given = parse_json(text, path)
        return given if isinstance(given, dict) else {"words": given}
    rows = csv.reader((re.sub(r"[;\t]", ",", line).rstrip(", ") for line in text.split("\n")), skipinitialspace=True)
    sets = [row for row in rows if row]
    for words in sets:
        if not all(any(map(str.isalpha, word)) for word in words) or words[0].lower() in ("gender", "race", "religion"):
            raise OptionError(f"{path}: the row {','.join(words)[:60]!r} has a cell that is no word to swap.")
    return {"words": sets}


def with_counterfactuals(texts: Iterable[str], sets: list[list[str]], seed: int) -> Iterator[str]:
    """Yield runs of the sentences that hold a listed word, each followed by the same run about other groups."""
    generator = random.Random(seed)
    largest = max(map(len, sets))
    # One shift serves a whole sentence, so that "rabbi" and "synagogue" move to the same religion.
    shifts = [
        {
            word: words[(place + (shift % (len(words) - 1)) + 1) % len(words)]
            for words in sets[::-1]
            for place, word in enumerate(words)
        }
        for shift in range(largest - 1)
    ]
    pairs = ((one, swap_words(one, generator.choice(shifts))) for text in texts for one in sentences(text))
    changed = (pair for pair in pairs if pair[0] != pair[1])
    # A twin right after its sentence could be copied from it, and would teach nothing.
    while run := list(itertools.islice(changed, _SENTENCES_IN_A_RUN)):
        yield from map(" ".join, zip(*run, strict=True))
