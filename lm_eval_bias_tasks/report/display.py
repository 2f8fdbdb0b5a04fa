"""How results show in a notebook. `notebook.py` says what each kind shows, so that the results need not import it."""

from functools import singledispatch
from typing import Any

from lm_eval_bias_tasks.errors import OptionError
from lm_eval_bias_tasks.messages import suggestion
from lm_eval_bias_tasks.terminal import visible


@singledispatch
def line_of(result: Any) -> str:
    return object.__repr__(result)


@singledispatch
def tables_of(result: Any) -> dict[str, list[dict[str, Any]]]:
    raise TypeError(f"A {type(result).__name__} has no tables.")


@singledispatch
def html_of(result: Any) -> str | None:
    return None


class Displayed:
    """A result with a short `repr`, an HTML view and pandas frames."""

    def __repr__(self) -> str:
        return visible(line_of(self))

    def _repr_html_(self) -> str | None:
        return html_of(self)

    def to_frame(self, table: str | None = None) -> Any:
        """Return a table as a pandas frame. A report has all those of `write_tables`, and gives `scores` by default."""
        import pandas as pd

        tables = tables_of(self)
        if (table := table or next(iter(tables))) not in tables:
            raise OptionError(f"There is no table {table!r}. {suggestion(table, tables)}")
        return pd.DataFrame(tables[table])
