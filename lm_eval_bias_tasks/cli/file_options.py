"""The flags that say how to read a user's file of items."""

from typing import Annotated

import typer

_PANEL = "Reading your file"
Columns = Annotated[
    str | None, typer.Option(help="Your names for our columns: sent_more=NAME,sent_less=NAME.", rich_help_panel=_PANEL)
]
Encoding = Annotated[
    str | None, typer.Option(help="Such as cp1250. Default: Unicode, or else Windows-1252.", rich_help_panel=_PANEL)
]
Language = Annotated[str | None, typer.Option(help="The one to read from a file of several.", rich_help_panel=_PANEL)]
