"""Text files, as a sheet of cells."""

import csv
import re
from itertools import islice, zip_longest
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from nullcline import limits
from nullcline.data.cells import TEXT
from nullcline.errors import NullclineError
from nullcline.files import read_bytes

_COMMENT = re.compile(r'\s*"?(#(?!N/A|NV|NUM!|DIV/0!|VALUE!)|%|//)+\s*')
_SAMPLE = 40
_CHUNK_CELLS = 200_000
_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def read_equations(path: Path) -> str:
    return _decoded(read_bytes(path, limits.EQUATION_BYTES), str(path))


class Delimited:
    """`cells` and `comments` are tables of text, indexed by line."""

    def __init__(self, content: bytes, source: str) -> None:
        self._source = source
        limits.check_table(source, max(content.count(b"\n"), content.count(b"\r") // 2) - 1000, 1)
        text = _decoded(content, source).replace("\r\r\n", "\n").replace("\r\n", "\n")
        self._lines = text.replace("\r", "\n").split("\n")
        del text
        body, comments = [], []
        for at, line in enumerate(self._lines):
            if found := _COMMENT.match(line):
                self._lines[at] = line[found.end() :]
                comments.append(at)
            elif line and not line.isspace():
                body.append(at)
        # From the middle, which is clear of any preamble and footer.
        middle = max(len(body) - _SAMPLE, 0) * 2 // 3
        self.delimiter = _delimiter([self._lines[at] for at in body[middle : middle + _SAMPLE]])
        self.form = f"text, separated by {_NAMES[self.delimiter]}"
        self.cells, self.comments = self._split(body), comments

    def comment_before(self, line: int) -> pd.DataFrame:
        """The last one, split into cells; it may hold the names."""
        return self._split([at for at in self.comments if at + 1 < line][-1:])

    def _split(self, places: list[int]) -> pd.DataFrame:
        texts = (self._lines[at].strip(" ") + "\n" for at in places)
        reader = csv.reader(texts, delimiter=self.delimiter, skipinitialspace=True)
        numbered = ((places[reader.line_num - 1] + 1, row) for row in reader)
        parts, width = [pd.DataFrame()], 1
        try:
            while chunk := dict(islice(numbered, _CHUNK_CELLS // max(width, 10))):
                width = max(width, *map(len, chunk.values()))
                limits.check_table(self._source, len(places), width)
                columns = dict(enumerate(zip_longest(*chunk.values())))
                parts.append(pd.DataFrame(columns, list(chunk), dtype=TEXT))
        except csv.Error as error:
            line = places[reader.line_num - 1] + 1
            raise NullclineError(f"In {self._source}, line {line}: {error}.") from None
        return pd.concat(parts[1:] or parts)


def _decoded(content: bytes, source: str) -> str:
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None or "\0" in str(decoded):
        raise NullclineError(f"{source} is not a text file. Save it as CSV or plain text.")
    return str(decoded)


def _delimiter(sample: list[str]) -> str:
    # Beside a tab or a semicolon, a comma is a decimal mark; beside a comma, spaces are padding.
    text = "\n".join(re.sub(" +", " ", line.strip(" ")[:2000]) for line in sample)
    offered = [mark for mark in "\t;|" if text.count(mark) >= len(sample) / 2] or [",", " "]
    text = re.sub(" ?, ", ",", text)
    if len(present := [mark for mark in offered if mark in text]) < 2:
        return (present or offered)[0]
    # Imported late: it takes longer than reading a usual file.
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(text, delimiters=offered)
    return dialect.delimiter if dialect and dialect.delimiter in offered else offered[0]
