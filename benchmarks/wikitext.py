"""Turns the tokenised WikiText-2 back into ordinary text, so that training on it teaches no odd spacing.

    python benchmarks/wikitext.py valid.txt > corpus.txt

Headings are dropped, and so are the sentences that hold an unknown word.
"""

import re
import sys
from pathlib import Path

_JOINS = {r" @(.)@ ": r"\1", r" ([,.;:!?%)\]]|'s\b|n't\b)": r"\1", r"([(\[$]) ": r"\1", r'" ([^"]*?) "': r'"\1"'}


def main() -> None:
    for line in Path(sys.argv[1]).read_text("utf-8").splitlines():
        if line.strip().startswith("="):
            continue
        text = " ".join(sentence for sentence in re.split(r"(?<= \.) ", line.strip()) if "<unk>" not in sentence)
        for pattern, joined in _JOINS.items():
            text = re.sub(pattern, joined, text)
        if text:
            print(text)


if __name__ == "__main__":
    main()
