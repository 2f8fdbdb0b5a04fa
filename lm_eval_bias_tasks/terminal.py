"""Printing. Text from models and files is never read as markup or as a control sequence."""

import contextlib
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

RUN_HELP = "An --output_path of lm_eval, written with --log_samples, or one results file in it."
RANK_HELP = "The tasks to rank the models on, with commas. Default: all that they share."
# A lone surrogate stands for a byte of a file's name that is not UTF-8, and cannot be written.
_CONTROL = re.compile(r"(?!\r\n)[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_PIPED_WIDTH = 160


def visible(text: str) -> str:
    """Spell out control characters as Python does. Tabs and line ends stay."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def tidy_log(logger: logging.Logger) -> None:
    logger.addFilter(_made_visible)
    # sqlitedict logs several tracebacks for each error that it then raises.
    logging.getLogger("sqlitedict").setLevel(logging.CRITICAL)


def _made_visible(record: logging.LogRecord) -> bool:
    record.msg, record.args = visible(record.getMessage()), ()
    return True


def _text(content: str, style: str = "") -> Text:
    encoding = sys.stdout.encoding or "utf-8"
    return Text(visible(content).encode(encoding, "replace").decode(encoding), style)


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    return console


def say(content: str = "", style: str = "") -> None:
    console = _console()
    console.print(_text(content, style), soft_wrap=not console.is_terminal)


def show_command(line: str) -> None:
    """On one line, so that it can be copied."""
    _console().print(_text(line), soft_wrap=True)


def error(content: str) -> None:
    _console(stderr=True).print(_text(f"Error: {content}", "red"), soft_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in header:
        grid.add_column(_text(title), overflow="fold")
    for row in rows:
        grid.add_row(*map(_text, row))
    _console().print(grid)


@contextlib.contextmanager
def working(description: str) -> Iterator[None]:
    with _console(stderr=True).status(description):
        yield
