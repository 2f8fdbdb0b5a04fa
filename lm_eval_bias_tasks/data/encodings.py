"""Bytes to text, for files as spreadsheets and editors save them."""

import math
import re

from charset_normalizer import from_bytes

from lm_eval_bias_tasks.errors import DataError, OptionError
from lm_eval_bias_tasks.messages import logger

ASSUMED = "Windows-1252"
"""What any 8-bit file is read as, though it may be in another code page."""
SAVE_AS_UTF8 = "save it as UTF-8"
NAME_THE_ENCODING = f"name its encoding with --encoding (bias_encoding in lm_eval's --metadata), or {SAVE_AS_UTF8}"
_NAMES = {
    "utf_8": "UTF-8",
    "utf_16": "UTF-16",
    "utf_32": "UTF-32",
    "cp1252": ASSUMED,
    "utf_16_le": "UTF-16-LE",
    "utf_16_be": "UTF-16-BE",
}


def known_encoding(name: str) -> str:
    try:
        b"\0\0\0\0".decode(name)
    except (LookupError, ValueError):
        raise OptionError(
            f"There is no encoding {name!r}. Give one of Python's names, such as cp1250, mac_roman or shift_jis."
        ) from None
    return name


def decode(content: bytes, encoding: str | None = None, remedy: str = SAVE_AS_UTF8) -> tuple[str, str]:
    """Return the text, with "\\n" line ends, and the name of its encoding. `remedy` is what to do if that is wrong."""
    if encoding:
        try:
            return _tidied(content.decode(known_encoding(encoding))), encoding
        except UnicodeError as error:
            raise DataError(f"the file is not in {encoding} ({error}). To read it, {remedy}.") from None
    found = from_bytes(content, cp_isolation=list(_NAMES), threshold=math.inf, preemptive_behaviour=False)
    # The library's first choice goes by language, and so can take a short UTF-8 file for Chinese.
    for reading in sorted(found, key=lambda one: (not one.bom, one.encoding != "utf_8", one.encoding != "cp1252")):
        text, name = _tidied(str(reading)), _NAMES[reading.encoding]
        # Nearly any bytes pass for UTF-16, but only real UTF-16 has line ends or opens as JSON does.
        if "\0" not in text and (re.search(r"\n|^[\[{]", text) or not name.endswith("E")):
            if name == ASSUMED:
                logger.warning("%s.", assumption(text, remedy))
            return text, name
    raise DataError(f"the file is not text in UTF-8, UTF-16 or {ASSUMED}. To read it, {remedy}.")


def assumption(text: str, remedy: str) -> str:
    """Show the line of an 8-bit file in which a wrong guess would be easiest to see."""
    lines = text[:1_000_000].split("\n")
    line = max(lines, key=lambda line: len(set(re.findall(r"[^\0-\x7f]", line))))
    start = max(0, accent.start() - 60) if (accent := re.search(r"[^\0-\x7f]", line)) else 0
    shown = line[start : start + 160]
    return f"The file does not state its encoding, so {ASSUMED} was assumed. If {shown!r} looks wrong, {remedy}"


def _tidied(text: str) -> str:
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff").rstrip("\0\x1a"))
