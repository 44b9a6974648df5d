"""An extension of Griffe: docstrings are written for `help`, and become Markdown here."""

import re
from typing import Any

import griffe

_EXAMPLE = re.compile(r"^(>>> .*(?:\n.+)*)", re.MULTILINE)
_SECTION = re.compile(r"(Args|Attributes|Returns):\n")


class AsMarkdown(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            pieces = _EXAMPLE.split(obj.docstring.value)
            obj.docstring.value = "".join(
                f"```pycon\n{piece}\n```" if index % 2 else _prose(piece) for index, piece in enumerate(pieces)
            )


def _prose(text: str) -> str:
    """Outside code, brackets and stars are as in P[s][a] and V*. An indented paragraph is a formula."""
    paragraphs = []
    for paragraph in text.split("\n\n"):
        if not paragraph.startswith("    "):
            paragraph = re.sub(r"(`[^`]*`)|([\[\]*<])", lambda match: match[1] or f"&#{ord(match[2])};", paragraph)
        if _SECTION.match(paragraph):  # several names may share a description, and Griffe splits at the first space
            paragraph = re.sub(r"(?m)^    \w+(, \w+)+:", lambda names: names[0].replace(", ", ",\xa0"), paragraph)
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)
