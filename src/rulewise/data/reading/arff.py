"""The rows of an ARFF or KEEL file.

PyArrow splits a piece at commas with quoting off, and each distinct cell is then read as ARFF has it. Whatever that
cannot take (sparse rows, other separators, a mistake) makes it fail, and the piece is read line by line instead.
"""

import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rulewise import threads
from rulewise.data.reading.arff_header import (
    QUOTED,
    Attribute,
    Header,
    is_quoted,
    split_at_commas,
    split_at_spaces,
    unquoted,
    without_comment,
)
from rulewise.data.reading.dates import MOMENT
from rulewise.data.reading.options import Options, shown, warn
from rulewise.data.reading.streams import pieces
from rulewise.data.table import WEIGHT
from rulewise.errors import RulewiseError, listing

STARTS_ARFF = re.compile(rb"(?i)(?:\s++|%[^\r\n]*+)*+@(?:relation|attribute)\s")
MOST_CELLS = 2**30  # a small sparse file can stand for a table that no memory holds
_LINE = re.compile(rb"([^\r\n]*+)(?:\r\n?|\n|\Z)")
_SPARSE = re.compile(rf"""[\s,]*+([0-9]{{1,9}})\s++({QUOTED}|[^\s,'"}}][^\s,}}]*+)""")
_ROW_WEIGHT = re.compile(r"\{([^{}'\"]*+)\}[\s,]*+$")
_WORDS = pa.dictionary(pa.int32(), pa.string())
_HIDDEN_COMMA = "\x1f"


class _BadCellError(Exception):
    """The cell's position among those that were given, and what is wrong with it."""


def read_arff(
    parts: Iterator[bytes], options: Options, keel: bool
) -> tuple[dict[str, pa.ChunkedArray], dict[str, Any]]:
    """The columns, and the frame's `attrs`."""
    header, numbered = _header(pieces(parts))
    rows = _Rows(list(header.attributes.values()), options)
    tables = [rows.read(line, text) for line, text in numbered]
    columns = {a.name: _whole(a, [table[j] for table, _ in tables]) for j, a in enumerate(rows.attributes)}
    names = list(columns)
    attrs: dict[str, Any] = {
        "relation": header.relation or "",
        "text": [a.name for a in rows.attributes if a.kind == "string"],
    }
    if keel or header.inputs or header.outputs:
        attrs["target"] = target = header.outputs[0] if header.outputs else names[-1]
        used = {*(header.inputs or names), target, *attrs["text"]}
        attrs["text"] += [name for name in names if name not in used]
        if "unlabeled" in columns[target].unique().to_pylist():
            warn(
                '"unlabeled" counts as a class; to leave its rows out pass missing=["unlabeled"] (--missing unlabeled)'
            )
    if any(weights is not None for _, weights in tables):
        if WEIGHT in columns:
            raise RulewiseError(f"the rows have weights, and an attribute has their name, {WEIGHT}")
        columns[WEIGHT] = pa.chunked_array(
            [np.ones(len(t[0])) if weights is None else weights for t, weights in tables]
        )
        columns[names[-1]] = columns.pop(names[-1])
    return columns, attrs


def _header(numbered: Iterator[tuple[int, bytes]]) -> tuple[Header, Iterator[tuple[int, bytes]]]:
    header = Header()
    for first, text in numbered:
        for line, found in enumerate(_LINE.finditer(text), first):
            try:
                if header.read(found[1].decode()):
                    return header, chain([(line + 1, text[found.end() :])], numbered)
            except RulewiseError as error:
                raise RulewiseError(f"line {line:,}: {error}") from None
    raise RulewiseError("it has no @data line" if header.attributes else "it is empty, or declares no @attribute")


def _whole(attribute: Attribute, parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    cells = pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
    if attribute.kind != "nominal":
        return cells
    levels = pa.array(attribute.values or sorted(cells.unique().drop_null().to_pylist()), pa.string())
    codes = cells if attribute.values else pc.index_in(cells, levels)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes.combine_chunks(), levels, safe=False)])


class _Rows:
    """Reads pieces as columns, with declared values as their codes, and as weights if any row has one."""

    def __init__(self, attributes: list[Attribute], options: Options) -> None:
        self.attributes, self._missing = attributes, set(options.missing)
        self._n_rows = 0
        spellings = {spelling for attribute in attributes for spelling in attribute.spellings}
        self._with_commas = [spelling.encode() for spelling in spellings if "," in spelling]

    def read(self, line: int, text: bytes) -> tuple[list[pa.ChunkedArray], np.ndarray | None]:
        try:
            columns, weights = self._quickly(text)
        except (pa.ArrowInvalid, _BadCellError):
            columns, weights = self._by_line(line, text)
        self._n_rows += len(columns[0])
        return columns, weights

    def _quickly(self, text: bytes) -> tuple[list[pa.ChunkedArray], np.ndarray | None]:
        if b"%" in text:
            text = re.sub(rb"\n%[^\r\n]*+", b"", b"\n" + text)
        hide = 0 < len(self._with_commas) <= 50 and _HIDDEN_COMMA.encode() not in text
        for spelling in self._with_commas if hide else ():
            text = text.replace(spelling, spelling.replace(b",", _HIDDEN_COMMA.encode()))
        types = [pa.float64() if attribute.kind == "number" else _WORDS for attribute in self.attributes]
        first = re.match(rb"\s*+([^\r\n]*+)", text)[1].rstrip()  # type: ignore[index]
        types += [_WORDS] * first.endswith((b",", b"}"))  # a comma or a weight ends the rows
        keys = list(map(str, range(len(types))))
        marks = [pad + mark for mark in ("?", "<null>", *self._missing) for pad in ("", " ")]
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=keys, block_size=max(2**20, 2**12 * len(keys))),
            pyarrow.csv.ParseOptions(quote_char=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict(zip(keys, types, strict=True)), null_values=marks
            ),
        )

        def tokens(j: int) -> tuple[list[str], pa.Array]:
            cells = table.column(j).combine_chunks()
            words = cells.dictionary.to_pylist()
            return [(word.replace(_HIDDEN_COMMA, ",") if hide else word).strip() for word in words], cells.indices

        def column(j: int) -> pa.ChunkedArray:
            if self.attributes[j].kind == "number":
                return table.column(j)
            words, positions = tokens(j)
            if not all(is_quoted(word) or re.fullmatch(r"""[^'"{%@\t][^%{'"\t]*""", word) for word in words):
                raise _BadCellError
            return pa.chunked_array([self._values(self.attributes[j], words).take(positions)])

        weights = None
        if len(types) > len(self.attributes):
            words, positions = tokens(len(self.attributes))
            if any(words):
                if not all(_ROW_WEIGHT.fullmatch(word) for word in words if word):
                    raise _BadCellError
                weights = _weights([word[1:-1] if word else "1" for word in words])[positions.to_numpy()]
        n_words = len(self.attributes) - types.count(pa.float64())
        cost = 5 * n_words * table.num_rows if table.num_rows > 20_000 else 0
        return threads.each(column, range(len(self.attributes)), cost), weights

    def _by_line(self, first: int, text: bytes) -> tuple[list[pa.ChunkedArray], np.ndarray | None]:
        width = len(self.attributes)
        lines: list[int] = []
        weighted: dict[int, str] = {}
        dense: dict[int, list[str]] = {}
        sparse: list[dict[int, str]] = [{} for _ in range(width)]
        for line, raw in enumerate(text.splitlines(), first):
            if not (row := without_comment(raw.decode())):
                continue
            try:
                if "}" in row and (start := row.rfind("{")) > 0 and (weight := _ROW_WEIGHT.match(row, start)):
                    row, weighted[len(lines)] = row[:start].rstrip(", \t"), weight[1]
                if row.startswith("{"):
                    for j, token in self._sparse(row).items():
                        sparse[j][len(lines)] = token
                else:
                    dense[len(lines)] = self._dense(row)
            except RulewiseError as error:
                raise RulewiseError(f"line {line:,}: {error}") from None
            lines.append(line)
        if len(dense) < len(lines) and (self._n_rows + len(lines)) * width > MOST_CELLS:
            raise RulewiseError(f"its sparse rows stand for over {MOST_CELLS:,} cells, which is the limit")
        by_column = zip(*dense.values(), strict=True) if dense else [()] * width
        columns = [
            self._column(attribute, [*dense, *given], [*tokens, *given.values()], lines)
            for attribute, tokens, given in zip(self.attributes, by_column, sparse, strict=True)
        ]
        if not weighted:
            return columns, None
        weights = np.ones(len(lines))
        try:
            weights[list(weighted)] = _weights(list(weighted.values()))
        except _BadCellError as error:
            raise RulewiseError(f"line {lines[list(weighted)[error.args[0]]]:,}: {error.args[1]}") from None
        return columns, weights

    def _dense(self, row: str) -> list[str]:
        if row[0] == "@" and re.match(r"(?i)@(relation|attribute|data|inputs?|outputs?)\b", row):
            raise RulewiseError(f"a second header starts here, at {shown(row)}; were two files joined?")
        width = len(self.attributes)
        tokens = split_at_commas(row.removesuffix(","))
        if tokens is not None and len(tokens) == width and ("\t" not in row or "\t" not in "".join(tokens)):
            return tokens
        spaced = split_at_spaces(row)
        if len(spaced) == width and (tokens is None or len(tokens) <= width):
            return spaced
        if tokens is not None and len(tokens) == width:
            return tokens
        found = tokens if tokens and len(tokens) > 1 else spaced
        if len(found) > width:
            detail = f"{shown(found[width])} is left over"
        else:
            detail = f"none is left for {shown(self.attributes[min(len(found), width - 1)].name)}"
        raise RulewiseError(f"the row has {len(found):,} value(s) for {width:,} attribute(s); {detail}")

    def _sparse(self, row: str) -> dict[int, str]:
        cells: dict[int, str] = {}
        at = 1
        while found := _SPARSE.match(row, at):
            if (j := int(found[1])) >= len(self.attributes) or j in cells:
                problem = "comes twice" if j in cells else f"is past the last attribute, {len(self.attributes) - 1}"
                raise RulewiseError(f"the index {j} {problem}")
            cells[j], at = found[2], found.end()
        if row[at:].strip(", \t") != "}":
            raise RulewiseError(f"expected an index and a value, or }}, but found {shown(row[at:])}")
        return cells

    def _column(self, attribute: Attribute, rows: list[int], tokens: list[str], lines: list[int]) -> pa.ChunkedArray:
        """The tokens in their rows. Any other row was sparse, and has 0 or the first declared value."""
        encoded = pa.array(tokens, pa.string()).dictionary_encode()
        words = encoded.dictionary.to_pylist()
        try:
            values = self._values(attribute, words)
        except _BadCellError as error:
            word, problem = words[error.args[0]], error.args[1]
            where = f"line {lines[rows[tokens.index(word)]]:,}, column {shown(attribute.name)}"
            raise RulewiseError(f"{where}: {shown(unquoted(word))} {problem}") from None
        positions = np.full(len(lines), len(words), np.int32)
        positions[rows] = encoded.indices.to_numpy()
        omitted = pa.array([None if pa.types.is_string(values.type) else 0], values.type)
        return pa.chunked_array([pa.concat_arrays([values, omitted]).take(positions)])

    def _values(self, attribute: Attribute, tokens: list[str]) -> pa.Array:
        """What cells, as they are written, mean."""
        declared = attribute.values or {}
        absent = {"?", "<null>"} - {"<null>"}.intersection(declared)
        texts = [None if token in absent or (text := unquoted(token)) in self._missing else text for token in tokens]
        if attribute.kind == "number":
            return _numbers(texts)
        if attribute.kind == "date":
            return _dates(texts, attribute.date_format)
        if "" in tokens:
            raise _BadCellError(tokens.index(""), "is empty; a missing value is written ?")
        if not declared:
            return pa.array(texts, pa.string())
        for i, text in enumerate(texts):
            if text is not None and text not in declared:
                raise _BadCellError(i, f"is not among the declared values, {listing(declared)}")
        return pa.array([None if text is None else declared[text] for text in texts], pa.int32())


def _numbers(texts: list[str | None]) -> pa.Array:
    cells = pa.array(texts, pa.string())
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        pattern = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
        raise _BadCellError(
            pc.index(pc.match_substring_regex(cells, pattern), False).as_py(), "is not a number"
        ) from None


def _weights(texts: list[str]) -> np.ndarray:
    weights = pd.to_numeric(np.array([text.strip() for text in texts], object), errors="coerce").astype(np.float64)
    if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
        at = int(wrong.argmax())
        raise _BadCellError(at, f"the row's weight must be a number, zero or more, but is {shown(texts[at])}")
    return weights


def _dates(texts: list[str | None], date_format: str) -> pa.Array:
    try:
        moments = pd.to_datetime(np.array(texts, object), format=date_format, utc=True, errors="coerce")
    except (ValueError, re.error):
        raise RulewiseError(f"the date pattern {shown(date_format)} cannot be used") from None
    for i in np.flatnonzero(moments.isna()):
        if texts[i] is not None:
            raise _BadCellError(i, f"is not a date of the form {date_format}")
    return pa.array(moments.tz_localize(None).as_unit("us"), MOMENT)
