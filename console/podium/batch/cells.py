"""Turns a row's cells into a run's input: columns get the names that are used, and numbers are read."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from podium.batch.table import Table, loose
from podium.core import schemas
from podium.core.errors import UsageError
from podium.core.text import one_line

_TO_ASCII = str.maketrans("０１２３４５６７８９．，＋－−", "0123456789.,+--")
_PLAIN = re.compile(r"[-+]?(\d{1,30}(\.\d*)?|\.\d+)([eE][-+]?\d\d?)?")


class Cells:
    """`wanted` are the names that the templates use, and `schema` is the input's JSON Schema, if any."""

    def __init__(self, table: Table, wanted: Collection[str], schema: Mapping[str, Any] | None) -> None:
        self._separator = table.separator
        self._schema = dict(schema or {})
        missing = {loose(name): name for name in wanted if name not in table.columns}
        self._names = {column: missing.pop(loose(column), column) for column in table.columns}

    def input(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Raises `UsageError` if a number is unreadable. The flow's schema gives the other types later."""
        given = {self._names[column]: value for column, value in row.items()}
        if self._separator is None:
            return given
        for name, text in list(given.items()):
            field = self._schema.get("properties", {}).get(name)
            kinds = schemas.types(schemas.alternatives(self._schema, [field]))
            if field is None and self._schema.get("additionalProperties") is False:
                del given[name]
            elif text and kinds & {"number", "integer"} and "string" not in kinds:
                given[name] = _number(name, text, decimal_comma=self._separator == ";")
        return given


def _number(name: str, text: str, *, decimal_comma: bool) -> int | float:
    """`decimal_comma` says that the file comes from where 1.234 may be a thousand and more."""
    digits = re.sub(r"(?<=\d)[\s'’](?=\d{3}\b)", "", text.translate(_TO_ASCII))
    if re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[,{'.' * decimal_comma}]\d{{3}}", digits):
        raise UsageError(
            f"{name} is '{text}', which may have a decimal mark or a thousands mark. "
            "Write it without thousands marks, or with a fourth decimal."
        )
    for group, mark in ((",", "."), (".", ",")):
        if re.fullmatch(rf"[-+]?(\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{mark}]\d+)?", digits):
            digits = digits.replace(group, "").replace(mark, ".")
            break
    if not _PLAIN.fullmatch(digits):
        raise UsageError(f"{name} is '{one_line(text, 40)}', which is not a number. Write it like 1234.50.")
    return int(digits) if digits.lstrip("-+").isdecimal() else float(digits)
