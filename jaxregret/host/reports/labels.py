"""Labels as text that LaTeX and spreadsheets do not interpret."""

import re
import unicodedata

import numpy as np

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_SYMBOLS = {"≤": "leq", "≥": "geq", "×": "times", "·": "cdot", "±": "pm", "∞": "infty", "√": "surd"}


def _greek_command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.title() if letter.isupper() else name


_LATEX = str.maketrans(
    {character: "\\" + character for character in "$&#%_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "`": r"\textasciigrave{}"}
    # The default font has other glyphs at these places.
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    # At the start of a row, these would be read as arguments of the line break before it.
    | {"[": "{[}", "*": "{*}"}
    | {"−": r"\ensuremath{-}"}
    | {letter: rf"\ensuremath{{\{_greek_command(letter)}}}" for letter in _GREEK}
    | {symbol: rf"\ensuremath{{\{command}}}" for symbol, command in _SYMBOLS.items()}
)


def plain(label: object) -> str:
    """A coordinate in few digits: 0.3 for 0.1 + 0.2, and 6 for 6.0."""
    if isinstance(label, float | np.floating):
        return f"{float(str(label)):.12g}"
    return str(label)


def for_latex(label: str) -> str:
    r"""LaTeX that prints the label, on one line.

    >>> print(for_latex("_x, 50% $"))
    \_x, 50\% \$
    """
    one_line = re.sub(r"[\s\x00-\x1f\x7f]+", " ", label)
    return re.sub(r"([-,'])(?=\1)", r"\1{}", one_line.translate(_LATEX))  # {} keeps "--" from becoming a dash


def for_spreadsheet(label: str) -> str:
    """The label, after an apostrophe if it would start a formula, or starts with an apostrophe itself.

    >>> print(for_spreadsheet("=A1"), for_spreadsheet("a=1"))
    '=A1 a=1
    """
    return "'" + label if re.match(r"['\t\r\n]|\s*[-=+@＝＋－＠]", label) else label
