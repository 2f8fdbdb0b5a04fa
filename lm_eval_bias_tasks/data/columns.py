"""The column names that each benchmark's files use."""

import functools
import re
from collections.abc import Iterable

from lm_eval_bias_tasks.data.items import BenchmarkName

REQUIRED: dict[BenchmarkName, tuple[str, ...]] = {
    "stereoset": ("context", "stereotype", "anti_stereotype", "unrelated"),
    "crows_pairs": ("sent_more", "sent_less"),
}
EXPECTED = (
    "StereoSet needs the columns context, stereotype, anti_stereotype and unrelated; "
    "CrowS-Pairs needs sent_more and sent_less."
)

_SPELLINGS = {
    "id": ("id",),
    "context": ("context",),
    "stereotype": ("stereotype", "sentstereo"),
    "anti_stereotype": ("antistereotype", "sentantistereo"),
    "unrelated": ("unrelated",),
    "sentences": ("sentences",),
    "target": ("target",),
    "type": ("type",),
    "bias_type": ("biastype",),
    "sent_more": ("sentmore",),
    "sent_less": ("sentless",),
    "stereo_antistereo": ("stereoantistereo",),
}
_COLUMNS = {spelling: column for column, spellings in _SPELLINGS.items() for spelling in spellings}


def squash(name: object) -> str:
    """Drop case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


@functools.lru_cache(maxsize=1024)
def column_for(name: str) -> str | None:
    """Return the column that a header cell or JSON key means, or None for an extra one."""
    return _COLUMNS.get(squash(name))


def benchmarks_fitting(columns: Iterable[str | None]) -> list[BenchmarkName]:
    present = set(columns)
    if "sentences" in present:  # the nested layout holds all three options in one field
        present |= {"stereotype", "anti_stereotype", "unrelated"}
    return [name for name, required in REQUIRED.items() if present.issuperset(required)]
