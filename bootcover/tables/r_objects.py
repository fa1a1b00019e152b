"""R's serialisation format, as in .rds and .RData files. Vectors and lists are kept; code is passed over.

The libraries that read it stop at a workspace that holds a fitted model, and misread some vectors of text.
"""

import codecs
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bootcover.arrays import Floats
from bootcover.limits import require_memory

NA_INTEGER = -(2**31)

# The codes of R's types, from "R Internals", sections 1.1.1 and 1.8.
_SYMBOL, _ENVIRONMENT, _STRING, _CHARACTER, _BYTECODE, _POINTER, _WEAK, _S4 = 1, 4, 9, 16, 21, 22, 23, 25
_ALTERNATIVE, _NULL, _REFERENCE = 238, 254, 255
_PAIRS, _PRIMITIVES, _LISTS = (2, 3, 5, 6, 17), (7, 8), (19, 20)
_CONSTANTS, _NAMED_ENVIRONMENTS = (241, 242, 250, 251, 252, 253, _NULL), (247, 248, 249)
_CODE_PAIRS, _CODE_PAIRS_WITH_ATTRIBUTES, _CODE_REPEATED, _CODE_DEFINED = (2, 6), (239, 240), 243, 244
_VECTORS = {10: "logical", 13: "integer", 14: "double", 15: "complex", 24: "raw"}
_DTYPES = {"logical": "i4", "integer": "i4", "double": "f8", "complex": "c16", "raw": "u1"}
_HAS_ATTRIBUTES, _HAS_TAG, _IS_LATIN_1, _IS_UTF_8 = 1 << 9, 1 << 10, 1 << 14, 1 << 15


@dataclass(eq=False)
class RObject:
    type: str  # a key of _DTYPES, "character", "list", or the name of something that has no `values`
    values: Any = ()
    attributes: dict[str, "RObject"] = field(default_factory=dict)

    def texts(self, attribute: str) -> list[Any]:
        found = self.attributes.get(attribute)
        return found.values if found is not None and found.type == "character" else []

    def items(self) -> list[tuple[Any, "RObject"]]:
        """A named list's."""
        return list(zip(self.texts("names"), self.values, strict=False)) if self.type == "list" else []

    def numbers(self) -> Floats:
        if self.type == "double":
            return np.where(np.isnan(self.values), np.nan, self.values)  # R's NA would trouble arithmetic
        return np.where(self.values == NA_INTEGER, np.nan, self.values)


def unserialise(content: bytes, encoding: str | None) -> RObject:
    """A workspace is a named list. Text that is not in its encoding keeps its bytes, as surrogates."""
    start = content.index(b"\n") + 1 if content.startswith(b"RD") else 0
    form = content[start : start + 1]
    if form not in (b"X", b"B", b"A"):
        raise ValueError("it does not start as R's files do")
    rest = memoryview(content)[content.index(b"\n", start) + 1 :]
    stream = _Lines(rest) if form == b"A" else _Bytes(rest, ">" if form == b"X" else "=")
    return _Reader(stream, encoding).item()


class _Bytes:
    def __init__(self, content: memoryview, order: str) -> None:
        self._content, self._order, self._at = content, order, 0
        self._unpack = struct.Struct(f"{order}i").unpack_from

    def integer(self) -> int:
        self._at += 4
        return self._unpack(self._content, self._at - 4)[0]

    def string(self, length: int) -> Any:
        if not 0 <= length <= len(self._content) - self._at:
            raise EOFError("it ends too soon")
        self._at += length
        return self._content[self._at - length : self._at]

    def array(self, dtype: str, length: int) -> np.ndarray:
        return np.frombuffer(self.string(length * int(dtype[1:])), self._order + dtype).astype(dtype)


class _Lines:
    """What `ascii = TRUE` writes: a value on each line."""

    def __init__(self, content: memoryview) -> None:
        self._next = iter(str(content, "ascii").splitlines()).__next__

    def integer(self) -> int:
        return NA_INTEGER if (line := self._next()) == "NA" else int(line)

    def string(self, length: int) -> Any:
        return codecs.decode(self._next().replace("\\?", "?"), "unicode_escape").encode("latin-1")

    def array(self, dtype: str, length: int) -> np.ndarray:
        if dtype == "i4":
            return np.array([self.integer() for _ in range(length)], dtype)
        lines = [self._next().replace("NA", "nan") for _ in range(length * (2 if dtype == "c16" else 1))]
        values = np.array([float.fromhex(x) if dtype == "u1" or "x" in x else float(x) for x in lines])
        return values.astype(dtype) if dtype == "u1" else values.view(dtype)


class _Reader:
    def __init__(self, stream: _Bytes | _Lines, encoding: str | None) -> None:
        self._stream, self._integer = stream, stream.integer
        self._seen: list[RObject] = []
        version, _, _ = (self._integer() for _ in range(3))
        native = str(stream.string(self._integer()), "ascii") if version == 3 else ""
        # In the C locale R leaves bytes as they came, which today is UTF-8.
        self._encoding = encoding or (native if native.startswith(("CP", "ISO", "GB", "EUC")) else "utf-8")

    def item(self, flags: int | None = None) -> RObject:
        flags = self._integer() if flags is None else flags
        code = flags & 255
        if code == _REFERENCE:
            return self._seen[(flags >> 8 or self._integer()) - 1]
        if code in _PAIRS:
            return self._pairs(flags)
        if code == _ALTERNATIVE:
            about, state = self.item(), self.item()
            return RObject(*_expanded(about.values[0].values, state), dict(self.item().items()))
        found = self._content(code)
        if flags & _HAS_ATTRIBUTES:
            found.attributes = dict(self.item().items())
        return found

    def _content(self, code: int) -> RObject:
        if code in _VECTORS:
            return RObject(_VECTORS[code], self._stream.array(_DTYPES[_VECTORS[code]], self._length()))
        if code == _CHARACTER:
            return RObject("character", [self._text() for _ in range(self._length())])
        if code in _LISTS:
            return RObject("list", [self.item() for _ in range(self._length())])
        found = RObject({_SYMBOL: "symbol", _S4: "S4 object", _NULL: "NULL"}.get(code, "code"))
        if code in (_SYMBOL, _ENVIRONMENT, _POINTER, _WEAK, *_NAMED_ENVIRONMENTS):
            self._seen.append(found)
        if code == _SYMBOL:
            found.values = self._text()
        elif code == _ENVIRONMENT:  # its lock; its parent, frame, hash table and attributes
            self._integer()
            self._skip(4)
        elif code in _NAMED_ENVIRONMENTS:
            self._integer()
            self._content(_CHARACTER)
        elif code == _POINTER:
            self._skip(2)
        elif code in _PRIMITIVES:
            self._stream.string(self._integer())
        elif code == _BYTECODE:
            self._integer()
            self._skip_bytecode()
        elif code not in (_S4, _WEAK, *_CONSTANTS):
            raise ValueError(f"R has no type {code}")
        return found

    def _length(self) -> int:
        if (length := self._integer()) != -1:
            return length
        return (self._integer() << 32) + self._integer() % 2**32

    def _text(self) -> str | None:
        flags, length = self._integer(), self._integer()
        if flags & 255 != _STRING:
            raise ValueError("a text is not where it should be")
        encoding = "utf-8" if flags & _IS_UTF_8 else "cp1252" if flags & _IS_LATIN_1 else self._encoding
        return None if length == -1 else str(self._stream.string(length), encoding, "surrogateescape")

    def _pairs(self, flags: int) -> RObject:
        """In a loop, since a workspace is one chain with a link for each object."""
        kind, names, values = "list" if flags & 255 == _PAIRS[0] else "code", [], []
        while flags & 255 in _PAIRS:
            self._skip(bool(flags & _HAS_ATTRIBUTES))
            names.append(self.item().values if flags & _HAS_TAG else None)
            values.append(self.item())
            flags = self._integer()
        if (last := self.item(flags)).type != "NULL":
            values.append(last)
        return RObject(kind, values, {"names": RObject("character", names)})

    def _skip(self, items: int) -> None:
        for _ in range(items):
            self.item()

    def _skip_bytecode(self) -> None:
        self._skip(1)
        for _ in range(self._integer()):
            if (code := self._integer()) == _BYTECODE:
                self._skip_bytecode()
            else:
                self._skip_compiled_call(code)

    def _skip_compiled_call(self, code: int) -> None:
        while code in (*_CODE_PAIRS, *_CODE_PAIRS_WITH_ATTRIBUTES, _CODE_DEFINED):
            if code == _CODE_DEFINED:
                _, code = self._integer(), self._integer()
            self._skip(1 + (code in _CODE_PAIRS_WITH_ATTRIBUTES))
            self._skip_compiled_call(self._integer())
            code = self._integer()
        if code == _CODE_REPEATED:
            self._integer()
        else:
            self._skip(1)


def _expanded(form: str, state: RObject) -> tuple[str, Any]:
    """The type and values of a vector that R stores as a recipe."""
    if form in ("compact_intseq", "compact_realseq"):
        length, first, step = state.values
        require_memory(16 * length, "A sequence")
        values = first + step * np.arange(length)
        return ("integer", values.astype(np.int32)) if form == "compact_intseq" else ("double", values)
    if form.startswith("wrap_"):
        return state.values[0].type, state.values[0].values
    if form == "deferred_string":
        numbers, penalty = state.values[0], int(state.values[1].values[0])
        penalty = penalty if numbers.type == "double" else 99
        return "character", [_as_character(number, penalty) for number in numbers.numbers().tolist()]
    return f"vector in the form {form}", ()


def _as_character(number: float, penalty: int) -> str | None:
    """To 15 digits, with an exponent where that is shorter by more than the option `scipen`."""
    if not np.isfinite(number):
        return None if np.isnan(number) else str(number).replace("inf", "Inf")
    number = float(f"{number:.15g}") + 0.0 if number % 1 else number + 0.0
    fixed = np.format_float_positional(number, trim="-")
    scientific = np.format_float_scientific(float(f"{number:.15g}"), trim="-")
    return fixed if len(fixed) <= len(scientific) + penalty else scientific
