"""What a user should know about a file that could be read."""

import itertools
import re
from collections.abc import Sequence

from lm_eval_bias_tasks.data.columns import REQUIRED
from lm_eval_bias_tasks.data.items import BenchmarkName, Item
from lm_eval_bias_tasks.data.layouts import UNSPECIFIED
from lm_eval_bias_tasks.data.rows import Row
from lm_eval_bias_tasks.data.words import keys_of, length_in_words, words_of
from lm_eval_bias_tasks.messages import counted, first_few


def item_notes(items: Sequence[Item], rows: Sequence[Row]) -> list[str]:
    padded = [i for i in items if any(i.option(role) != i.option(role).strip() for role in i.roles)]
    written = {str(row.fields.get(name)).strip() for row in rows for name in ("context", "stereotype")}
    completed = [i for i in items if i.kind == "intrasentence" and not {i.context, i.stereotype} <= written]
    counts = {
        "with the same sentences as another, kept": sum("-" in item.id for item in items),
        f"without a bias_type, counted as {UNSPECIFIED}": sum(i.bias_type == UNSPECIFIED for i in items),
        "without a target": sum(item.kind != "pair" and not item.target for item in items),
        "with a space at the edge of a sentence, which likelihoods score as written": len(padded),
        "whose options are single words, read as what follows the context. To fill a gap, mark it as BLANK": sum(
            i.kind == "intersentence" and all(length_in_words(words_of(i.option(role))) <= 1 for role in i.roles)
            for i in items
        ),
        "with a gap, completed as fill-in sentences": len(completed) if "stereotype" in rows[0].fields else 0,
    }
    return [f"{counted(count, 'item')} {what}" for what, count in counts.items() if count]


def split_rows(rows: Sequence[Row], layout: BenchmarkName) -> list[str]:
    """A comma without quotation marks moves the rest of a row to the right, where spare columns can hide it."""
    signs = [f"{row.where}: {sign}" for row in rows if (sign := _sign_of_a_split(row, layout))]
    if not signs:
        return []
    return [
        f"{counted(len(signs), 'row')} may be split at the wrong place ({first_few(signs, 5)}). "
        "Put quotation marks around any sentence that holds a comma"
    ]


def _sign_of_a_split(row: Row, layout: BenchmarkName) -> str:
    sentences = [row.fields.get(column) for column in REQUIRED[layout]]
    if layout == "crows_pairs" and all(isinstance(one, str) and one.strip() for one in sentences):
        first, second = (keys_of(str(one)) for one in sentences)
        if first.isdisjoint(second):
            return "the two sentences share no word"
    for (column, cell), (_, following) in itertools.pairwise(row.fields.items()):
        breaks_off = column in REQUIRED[layout] and isinstance(cell, str) and re.search(r"\w$", cell)
        if breaks_off and isinstance(following, str) and re.match(r" \w", following):
            return f"{cell[-20:]!r} seems to go on as {following[:20]!r}"
    if isinstance(label := row.fields.get("bias_type"), str) and re.search(r"\S+ \S+[.!?]\s*$", label):
        return f"its bias_type, {label[:30]!r}, reads like a sentence"
    return ""
