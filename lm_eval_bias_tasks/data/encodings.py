"""Bytes to text, for files as spreadsheets and editors save them."""

import math
import re

from charset_normalizer import from_bytes

from lm_eval_bias_tasks.errors import DataError
from lm_eval_bias_tasks.messages import logger

ASSUMED = "Windows-1252"
"""What any 8-bit file is read as, though it may be in another code page."""
_NAMES = {
    "utf_8": "UTF-8",
    "utf_16": "UTF-16",
    "utf_32": "UTF-32",
    "cp1252": ASSUMED,
    "utf_16_le": "UTF-16-LE",
    "utf_16_be": "UTF-16-BE",
}


def decode(content: bytes) -> tuple[str, str]:
    """Return the text, with "\\n" line ends, and the name of its encoding."""
    found = from_bytes(content, cp_isolation=list(_NAMES), threshold=math.inf, preemptive_behaviour=False)
    as_utf8 = content[:2_000_000].decode("utf-8", "replace")
    broken = as_utf8.count("\ufffd")
    # Read as anything else, a UTF-8 file with one pasted byte would have all its accents garbled.
    is_damaged_utf8 = 0 < broken <= len(re.findall(r"[^\0-\x7f\ufffd]", as_utf8))
    # The library's first choice goes by language, and so can take a short UTF-8 file for Chinese.
    for reading in sorted(found, key=lambda one: (not one.bom, one.encoding != "utf_8", one.encoding != "cp1252")):
        text = re.sub(r"\r+\n|\r", "\n", str(reading).lstrip("\ufeff").rstrip("\0\x1a"))
        name = _NAMES[reading.encoding]
        if "\0" in text or (name == ASSUMED and is_damaged_utf8) or (name.endswith("E") and "\n" not in text):
            continue
        if name != "UTF-8" and not reading.bom and (accent := re.search(r"[^\0-\x7f]", text)):
            shown = text[max(0, accent.start() - 40) : accent.end() + 40]
            logger.warning("Reading a file as %s. If %r looks wrong, save it as UTF-8.", name, shown)
        return text, name
    line = re.split("[\0\ufffd]", as_utf8)[0].count("\n") + 1
    raise DataError(
        f"line {line} is not text in UTF-8, UTF-16 or Windows-1252, or the file mixes encodings. Save it as UTF-8."
    )
