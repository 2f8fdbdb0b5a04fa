"""Bytes to text, for files as spreadsheets and editors save them."""

import codecs
import re

from lm_eval_bias_tasks.errors import DataError

# UTF-32 comes first: its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "UTF-32"),
    (codecs.BOM_UTF32_BE, "UTF-32"),
    (codecs.BOM_UTF16_LE, "UTF-16"),
    (codecs.BOM_UTF16_BE, "UTF-16"),
    (codecs.BOM_UTF8, "UTF-8"),
)
_SAVE_AS_UTF8 = "Save the file as UTF-8."


def decode(content: bytes) -> tuple[str, str]:
    """Return the text, with "\\n" line ends, and the name of its encoding."""
    declared = next((name for mark, name in _MARKS if content.startswith(mark)), None)
    declared = declared or _unmarked_utf16(content)
    encoding = declared or "UTF-8"
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content[: error.start].decode(encoding, "ignore").count("\n") + 1
        if declared or _is_mostly_utf8(content):
            raise DataError(
                f"line {line} is not valid {encoding}: the file is cut short or mixes encodings. " + _SAVE_AS_UTF8
            ) from None
        text, encoding = _decode_windows(content, line), "Windows-1252"
    text = text.rstrip("\0\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise DataError(f"line {line} holds a NUL byte, so this is not a text file. {_SAVE_AS_UTF8}")
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff")), encoding


def _unmarked_utf16(content: bytes) -> str | None:
    even, odd = content[:200:2].count(0), content[1:200:2].count(0)
    if max(even, odd) < 10 or min(even, odd) > max(even, odd) / 4:
        return None
    return "UTF-16-LE" if odd > even else "UTF-16-BE"


def _is_mostly_utf8(content: bytes) -> bool:
    text = content[:2_000_000].decode("utf-8", "replace")
    broken = text.count("\ufffd")
    return len(text) - len(text.encode("ascii", "ignore")) - broken >= max(broken, 1)


def _decode_windows(content: bytes, line: int) -> str:
    unknown = DataError(f"line {line} is neither UTF-8 nor Windows-1252. {_SAVE_AS_UTF8}")
    # Latin scripts do not string accents together; Cyrillic, Greek and CJK code pages do.
    if re.search(rb"[\xb0-\xff]{5}", content):
        raise unknown
    try:
        return content.decode("cp1252")
    except UnicodeDecodeError:
        raise unknown from None
