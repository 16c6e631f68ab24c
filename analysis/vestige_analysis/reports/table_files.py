"""Rows as CSV, LaTeX or Markdown. The columns `x_low` and `x_high` hold the interval of `x`."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from vestige_analysis.results import Fields

LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "−": "$-$", "–": "--"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
LATEX |= {"ε": r"$\varepsilon$", "δ": r"$\delta$", "σ": r"$\sigma$", "λ": r"$\lambda$", "γ": r"$\gamma$", "ß": r"\ss{}"}
LATEX |= {sign: "\\" + sign for sign in "&%$#_{}"}
HEADINGS = {"auc": "AUC", "tpr_at_1_percent": "TPR at 1% FPR", "top_auc": "top AUC"}
# LaTeX empties \@nodocument at \begin{document}, so the same file compiles alone and can be \input.
ALONE = r"""% This file compiles by itself. To \input it into a paper, load the package booktabs there.
\expandafter\ifx\csname @nodocument\endcsname\relax\def\vestigeend{}\else\def\vestigeend{\end{document}}
\documentclass{article}\usepackage{booktabs}\usepackage[paperwidth=WIDTHcm,paperheight=HEIGHTcm,margin=1cm]{geometry}
\pagestyle{empty}\begin{document}\noindent\fi"""


def columns(rows: Sequence[Fields]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def as_csv(rows: Sequence[Fields]) -> str:
    file, names = io.StringIO(), columns(rows)
    lines: list[list[Any]] = [names, *([*map(row.get, names)] for row in rows)]
    csv.writer(file).writerows(map(_inert, line) for line in lines)
    return file.getvalue()


def as_latex(rows: Sequence[Fields]) -> str:
    """An interval stands under its figure, so that a table of many attacks stays narrow."""

    def cell(figure: str, interval: str) -> str:
        return rf"\shortstack[r]{{{_latex(figure)}\\\tiny {_latex(interval)}}}" if interval else _latex(figure)

    cells, kinds = _cells(rows), "".join("r" if numeric else "l" for numeric in _numeric(rows))
    head, *body = (" & ".join(cell(*pair) for pair in line) + r" \\" for line in cells)
    width = sum(0.6 + 0.2 * max(max(map(len, pair)) for pair in column) for column in zip(*cells, strict=True))
    alone = ALONE.replace("WIDTH", f"{min(width + 3, 500):.0f}").replace("HEIGHT", str(min(len(cells) + 3, 500)))
    table = [rf"\begin{{tabular}}{{{kinds}}}", r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join([alone, *table, r"\vestigeend", ""])


def as_markdown(rows: Sequence[Fields]) -> str:
    def cell(figure: str, interval: str) -> str:
        return re.sub(r"[][\\`*_<>|&!~$]", r"\\\g<0>", figure) + f" ({interval})" * bool(interval)

    head, *body = ("| " + " | ".join(cell(*pair) for pair in line) + " |" for line in _cells(rows))
    return "\n".join([head, "|" + "".join("--:|" if numeric else "---|" for numeric in _numeric(rows)), *body, ""])


WRITERS: dict[str, Callable[[Sequence[Fields]], str]] = {"csv": as_csv, "tex": as_latex, "md": as_markdown}


def _shown(rows: Sequence[Fields]) -> list[str]:
    names = columns(rows)
    ends = {f"{name}_{end}" for name in names for end in ("low", "high")}
    return [name for name in names if name not in ends and any(row.get(name) is not None for row in rows)]


def _numeric(rows: Sequence[Fields]) -> list[bool]:
    return [all(type(row.get(name)) in (int, float, type(None)) for row in rows) for name in _shown(rows)]


def _cells(rows: Sequence[Fields]) -> list[list[tuple[str, str]]]:
    """The headings and then each row, as pairs of a figure and its interval."""

    def cell(row: Fields, name: str) -> tuple[str, str]:
        ends, measured = [row.get(f"{name}_{end}") for end in ("low", "high")], f"{name}_low" in row
        return _text(row.get(name), measured), "" if None in ends else " to ".join(_text(end, True) for end in ends)

    names = _shown(rows)
    headings = [(HEADINGS.get(name, name if set(name) & set(".:") else name.replace("_", " ")), "") for name in names]
    return [headings, *([cell(row, name) for name in names] for row in rows)]


def _text(cell: Any, measured: bool) -> str:
    if isinstance(cell, float):
        return format(cell, "z,.0f" if abs(cell) >= 100 else "z.2f" if measured else ".3g").replace("-", "−")
    return "" if cell is None else " ".join(str(cell).split())


def _inert(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _latex(text: str) -> str:
    """pdfLaTeX stops at a character that its fonts lack, so such a one is written as its code point."""

    def known(sign: str) -> bool:
        return (sign.isascii() and sign.isprintable()) or ("À" <= sign <= "ÿ" and bool(unicodedata.decomposition(sign)))

    return "".join(LATEX.get(sign, sign if known(sign) else f"U+{ord(sign):04X}") for sign in text)
