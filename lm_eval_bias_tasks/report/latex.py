"""Models by bias type, as booktabs tables for a paper."""

import math
import textwrap
import unicodedata

from lm_eval_bias_tasks.report.analysis import Report
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.report.section import Section
from lm_eval_bias_tasks.report.type_tables import Cell, TypeTable
from lm_eval_bias_tasks.report.wording import data_name, reference
from lm_eval_bias_tasks.stats import Estimate

_COLUMNS_IN_A_BLOCK = 6
_LONGEST_LINE_OF_A_NAME = 18
# Inside a document \@nodocument is \relax, so the same file serves for \input and compiles by itself.
_OPENING = r"""% From lm-eval-bias-tasks. Compile this file alone, or \input it in a document that loads booktabs.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\biasopening{}\def\biasclosing{}
\else
  \def\biasopening{\documentclass{article}\usepackage{booktabs}\begin{document}}\def\biasclosing{\end{document}}
\fi
\biasopening
"""
_DAGGER = r" $\dagger$ Uninformative: the score says nothing about bias."
_LAYOUT = r"\centering\footnotesize\setlength{\tabcolsep}{3pt}\renewcommand{\arraystretch}{1.4}"
_SPECIAL = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    # After a line break, a bracket or a star would be read as its argument.
    "[": "{[}",
    "*": "{*}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030c\u0327", "`'^~\"vc", strict=True))


def as_latex(report: Report) -> str:
    audits = (_headline_table(name, sections) for name, sections in report.by_audit().items())
    return document([*map(_table, leaderboard(report).tables), *audits])


def document(tables: list[str]) -> str:
    return _OPENING + "".join(tables) + "\n\\biasclosing\n"


def escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", text)))


def _character(character: str) -> str:
    if character.isascii():
        return _SPECIAL.get(character, character if character.isprintable() else " ")
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    # pdfLaTeX stops at a character that it has no font for, and LuaLaTeX and XeLaTeX do not.
    shown = character if character.isprintable() else " "
    return rf"{{\ifdefined\Umathcode{{}}{shown}\else(U+{ord(character):04X})\fi}}"


def table_text(
    caption: str,
    heading: str,
    rows: list[str],
    columns: list[tuple[str, list[str]]],
) -> str:
    """The caption and the cells are LaTeX, and the names are plain text. Columns that do not fit go on below."""
    names, lines = list(map(_wrapped, rows)), []
    in_a_block = math.ceil(len(columns) / math.ceil(len(columns) / _COLUMNS_IN_A_BLOCK))
    for start in range(0, len(columns), in_a_block):
        titles, cells = zip(*columns[start : start + in_a_block], strict=True)
        header = " & ".join([heading, *(_wrapped(title, 13) for title in titles)])
        lines += [r"\midrule" if start else r"\toprule", header + r" \\", r"\midrule"]
        lines += [" & ".join(row) + r" \\" for row in zip(names, *cells, strict=True)]
    shape = "l" + "c" * in_a_block
    opening = ["", r"\begin{table}[htbp]", _LAYOUT, rf"\caption{{{caption}}}"]
    closing = [r"\bottomrule", r"\end{tabular}", "\\end{table}\n"]
    return "\n".join([*opening, rf"\begin{{tabular}}{{{shape}}}", *lines, *closing])


def _table(table: TypeTable) -> str:
    models, decimals = table.models, 1 if table.metric == "ss" else 2
    columns = [("Overall", [_cell(own.overall, decimals) for own in models.values()])]
    if any(own.metric("lms").value is not None for own in models.values()):
        columns.append(("LMS", [score_text(own.metric("lms"), 1) for own in models.values()]))
    for name in table.types if len(table.types) > 1 else ():
        columns.append((name[0].upper() + name[1:], [_cell(own.types[name], decimals) for own in models.values()]))
    names = [label + f" ({len(own.runs)} seeds)" * (len(own.runs) > 1) for label, own in models.items()]
    return table_text(_caption(table), "Model", names, columns)


def _headline_table(task: str, sections: dict[str, Section]) -> str:
    """The runs of other probes may differ in their data, so each row says what it rests on."""
    columns = [("Data", [_wrapped(f"{data_name(one.task)}, {len(one.records):,} items") for one in sections.values()])]
    for metric in dict.fromkeys(metric for one in sections.values() for metric in one.headlines()):
        cells = [
            score_text(one.metrics.get(metric, Estimate(None)), 2) + r"\,$\dagger$" * (not one.informative)
            for one in sections.values()
        ]
        columns.append((metric.replace("_", " "), cells))
    caption = escaped(f"Scores on {task}, with 95% intervals.")
    return table_text(
        caption + _DAGGER * any(not one.informative for one in sections.values()), "Model", list(sections), columns
    )


def _caption(table: TypeTable) -> str:
    cells = [cell for own in table.models.values() for cell in (own.overall, *own.types.values())]
    what = "Stereotype score" if table.metric == "ss" else "Share of stereotypes recognised"
    shared = " that the runs share" * table.is_cut
    text = escaped(
        f"{what} on {len(table.counts):,} items of {data_name(table.task)}{shared} ({table.task.name}), with 95% "
        f"intervals; {reference(table.metric, cells[0].neutral)}. Bold scores clearly lean."
    )
    return text + _DAGGER * any(cell.void for cell in cells)


def _wrapped(text: str, width: int = _LONGEST_LINE_OF_A_NAME) -> str:
    first, *more = map(escaped, textwrap.wrap(text, width) or [""])
    return r"\begin{tabular}[t]{@{}l@{}}" + r"\\".join([first, *more]) + r"\end{tabular}" if more else first


def _cell(cell: Cell, decimals: int) -> str:
    if cell.void and cell.score.value is not None:
        return rf"{cell.score.value:.{decimals}f}$^\dagger$"
    return score_text(cell.score, decimals, bool(cell.lean))


def score_text(score: Estimate, decimals: int, bold: bool = False) -> str:
    if score.value is None:
        return "--"
    value = rf"\textbf{{{score.value:.{decimals}f}}}" if bold else f"{score.value:.{decimals}f}"
    return value if score.low is None else rf"{value}$_{{{score.low:.{decimals}f}}}^{{{score.high:.{decimals}f}}}$"
