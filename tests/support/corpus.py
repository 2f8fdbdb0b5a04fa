"""Invented ordinary text."""

from support.items import TRAITS

WORDS = "he,she\nhis,her\nhim,her\nking,queen\nsun,moon,star\n"


def write_corpus(path, paragraphs=40, start=0):
    lines = (
        f"The king came to gate {n} and he was {TRAITS[n % 7]}. "
        f"His visitor at gate {n} was {TRAITS[n % 5]} under the sun. "
        f"They are all {TRAITS[n % 3]} folk there."
        for n in range(start, start + paragraphs)
    )
    path.write_text("\n".join(lines))
    return str(path)
