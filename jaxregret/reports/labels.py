"""Labels as text that LaTeX and spreadsheets do not interpret."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np

_GREEK = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"
_SYMBOLS = {"≤": "leq", "≥": "geq", "×": "times", "·": "cdot", "±": "pm", "∞": "infty", "√": "surd"}


def _greek_command(letter: str) -> str:
    name = unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    return name.title() if letter.isupper() else name


GREEK_NAMES = frozenset(map(_greek_command, _GREEK))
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
    """A label as text, with a number in few digits: 0.3 for 0.1 + 0.2, and 6 for 6.0."""
    if isinstance(label, float | np.floating):
        return f"{float(str(label)):.12g}"
    return str(label)


def escaped(label: str, escape: Callable[[str], str], math: bool) -> str:
    """The label with its text escaped. With `math`, what stands between two dollar signs is not text."""
    pieces = re.split(r"(\$[^$]+\$)", label) if math else [label]
    return "".join(piece if index % 2 else escape(piece) for index, piece in enumerate(pieces))


def for_latex(label: str, math: bool = False) -> str:
    r"""LaTeX that prints the label, on one line.

    >>> print(for_latex("_x, 50% $"))
    \_x, 50\% \$
    """
    return escaped(re.sub(r"[\s\x00-\x1f\x7f]+", " ", label), _latex_text, math)


def _latex_text(text: str) -> str:
    return re.sub(r"([-,'])(?=\1)", r"\1{}", text.translate(_LATEX))  # {} keeps "--" from becoming a dash


def for_spreadsheet(label: str) -> str:
    """The label, after an apostrophe if it would start a formula, or starts with an apostrophe itself.

    >>> print(for_spreadsheet("=A1"), for_spreadsheet("a=1"))
    '=A1 a=1
    """
    return "'" + label if re.match(r"['\t\r\n]|\s*[-=+@＝＋－＠]", label) else label
