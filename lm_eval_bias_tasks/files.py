"""Atomic writes, and names for files."""

import os
import re
import secrets
from pathlib import Path


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write `path` whole or not at all, creating its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:  # It names the partial file, or none.
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def slug(text: str) -> str:
    """Return `text` as part of a file name."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[-80:]


def split_label(argument: str) -> tuple[str, str]:
    """Read LABEL=THING. The label is empty if there is none, or if the whole is the name of a file or folder."""
    label, found, rest = argument.partition("=")
    is_labelled = found and "," not in label and not os.path.exists(os.path.expanduser(argument.partition(",")[0]))
    return (label.strip(), rest) if is_labelled and not os.path.exists(argument) else ("", argument)
