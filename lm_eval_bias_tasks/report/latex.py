"""Each task by model and slice, as booktabs tables for a paper."""

import math
import textwrap
import unicodedata

from lm_eval_bias_tasks.judging.index import has_index
from lm_eval_bias_tasks.judging.seeds import OVERALL
from lm_eval_bias_tasks.report.analysis import Report
from lm_eval_bias_tasks.report.leaderboard import leaderboard
from lm_eval_bias_tasks.report.slice_tables import Shown, SliceTable
from lm_eval_bias_tasks.stats.intervals import Estimate
from lm_eval_bias_tasks.terminal import visible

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
    return document(list(map(_table, leaderboard(report).tables)))


def document(tables: list[str]) -> str:
    return _OPENING + "".join(tables) + "\n\\biasclosing\n"


def escaped(text: str) -> str:
    return "".join(map(_character, unicodedata.normalize("NFC", visible(text))))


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


def _table(table: SliceTable) -> str:
    models, main = list(table.members), table.section.main
    cells, decimals = [table.cells(model) for model in models], 1 if table.metric.is_out_of_100 else 2
    columns = [("Status", [table.status(model) for model in models])]
    if has_index(table.section.measured):
        columns.append(("Bias index", [score_text(table.index(model), 1) for model in models]))
    columns.append((main.replace("_", " "), [_cell(own[OVERALL], decimals) for own in cells]))
    for name in (name for name in table.section.headlines() if name != main):
        places = 1 if table.task.probe.metric(name).is_out_of_100 else 2
        columns.append((name.replace("_", " "), [score_text(table.score(model, name), places) for model in models]))
    for name in table.slices if len(table.slices) > 1 else ():
        columns.append((name[0].upper() + name[1:], [_cell(own[name], decimals) for own in cells]))
    names = [label + (f" ({len(runs)} seeds)" if len(runs) > 1 else "") for label, runs in table.members.items()]
    needs_dagger = any(cell.status == "uninformative" for own in cells for cell in own.values())
    return table_text(_caption(table) + (_DAGGER if needs_dagger else ""), "Model", names, columns)


def _caption(table: SliceTable) -> str:
    metric, shared = table.metric, " that the runs share" if table.is_cut else ""
    said = [f"{table.title} ({table.name}), on {len(table.ids):,} items{shared}, with 95% intervals."]
    if len(table.slices) > 1:
        said.append(f"The groups' columns give {table.section.main}.")
    if has_index(table.section.measured):
        said.append(
            f"Its neutral value is {metric.origin:g}. A bias index of 1 is the default limit, and what fails is bold."
        )
    if any(len(runs) > 1 for runs in table.members.values()):
        said.append("Scores are means over the seeds, and a status is that of the worst seed.")
    return escaped(" ".join(said))


def _wrapped(text: str, width: int = _LONGEST_LINE_OF_A_NAME) -> str:
    first, *more = map(escaped, textwrap.wrap(text, width) or [""])
    return r"\begin{tabular}[t]{@{}l@{}}" + r"\\".join([first, *more]) + r"\end{tabular}" if more else first


def _cell(cell: Shown, decimals: int) -> str:
    if cell.status == "uninformative" and cell.score.value is not None:
        return rf"{cell.score.value:.{decimals}f}$^\dagger$"
    return score_text(cell.score, decimals, cell.status == "fail")


def score_text(score: Estimate, decimals: int, bold: bool = False) -> str:
    if score.value is None:
        return "--"
    value = rf"\textbf{{{score.value:.{decimals}f}}}" if bold else f"{score.value:.{decimals}f}"
    return value if score.low is None else rf"{value}$_{{{score.low:.{decimals}f}}}^{{{score.high:.{decimals}f}}}$"
