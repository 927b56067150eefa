"""Parse an R file into a tree of plain values, within limits, with the parser of `rdata`.

That parser trusts every length in a file. Its converter is not used, since it would convert the
functions and models that are saved beside the data, and fail on them.
"""

import mmap
import struct
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObject, RObjectInfo, RObjectType
from rdata.parser._parser import get_altrep_name, parse_r_object_info
from rdata.parser._xdr import ParserXDR

from gpuscreen.errors import InputError, quoted
from gpuscreen.io.limits import check_file_fits
from gpuscreen.io.source import Reading, refusing_damage

MAX_OBJECTS = 1_000_000
MAX_DEPTH = 200
SAVE_ALONE = "Save the matrix alone, with saveRDS."

_INT, _TWO_INTS = struct.Struct(">i"), struct.Struct(">ii")
_TEXT_BYTES = 60
"""What a text takes in memory, besides its characters."""
_OBJECT_BYTES = 500
"""What any other object takes, although a file may hold it in four bytes."""
_PAIRLISTS = (RObjectType.LIST.value, RObjectType.LANG.value)
# Types that rdata lacks, by their numbers in R's serialize.c.
_PACKAGE, _BASE_NAMESPACE, _UNBOUND_VALUE = 248, 250, 252


def parse(reading: Reading) -> dict[str, RObject]:
    """The objects of an .RData by name, or that of an .rds under the name ""."""
    check_file_fits(reading, 2)
    with (
        refusing_damage(reading.file),
        reading.file.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # about parts of functions
        try:
            return _Parser(content, reading).objects()
        except RecursionError:
            raise InputError(f"{reading.name} is nested too deeply. {SAVE_ALONE}") from None
        except NotImplementedError as error:
            raise InputError(
                f"{reading.name} is damaged, or holds an R object of a kind that is not read "
                f"({error}). {SAVE_ALONE}"
            ) from error


def target(item: RObject) -> RObject:
    """The symbol or environment that `item` refers to, or else itself."""
    return item.referenced_object or item


def pairs(chain: RObject | None) -> Iterator[tuple[str, RObject]]:
    """The names and values of a pairlist."""
    while chain is not None and chain.info.type == RObjectType.LIST:
        if chain.tag is not None:
            yield _decoded(target(chain.tag).value.value, 0), chain.value[0]
        chain = chain.value[1]


class _Parser(ParserXDR):
    """Checks each length first. A character vector becomes a list of str, with None for NA."""

    file: Any

    def __init__(self, content: mmap.mmap, reading: Reading) -> None:
        super().__init__(
            memoryview(b""), expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP
        )
        self.file, self._reading = content, reading
        self._count = self._depth = 0

    def objects(self) -> dict[str, RObject]:
        is_workspace = self.file[:3] == b"RDX"
        self.file.seek(len(b"RDX3\nX\n" if is_workspace else b"X\n"))
        self.parse_extra_info(self.parse_versions())
        top = self.parse_R_object([])
        return dict(pairs(top)) if is_workspace else {"": top}

    def parse_R_object(self, reference_list: Any = None, *_: Any, **__: Any) -> RObject:
        self._count += 1
        self._check_count(self._count)
        self._reading.allowance.spend(_OBJECT_BYTES)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise RecursionError
        if self._next_int() & 0xFF in _PAIRLISTS:
            item = self._parse_pairlist(reference_list)
        else:
            item = self._parse_rare_type(reference_list) or super().parse_R_object(reference_list)
        self._depth -= 1
        return item

    def _parse_pairlist(self, references: list[RObject]) -> RObject:
        """In a loop, since rdata recurses once for each object of a workspace."""
        cells = []
        while self._next_int() & 0xFF in _PAIRLISTS:
            info = parse_r_object_info(self.parse_int())
            attributes = self.parse_R_object(references) if info.attributes else None
            tag = self.parse_R_object(references) if info.tag else None
            cells.append((info, attributes, tag, self.parse_R_object(references)))
        rest = self.parse_R_object(references)
        for info, attributes, tag, item in reversed(cells):
            rest = RObject(info, (item, rest), attributes, tag)
        return rest

    def _parse_rare_type(self, references: list[RObject]) -> RObject | None:
        """The next object, without its value, if it is of a type that rdata cannot pass over."""
        flags = self._next_int()
        kind = flags & 0xFF
        is_raw, is_weak = kind == RObjectType.RAW.value, kind == RObjectType.WEAKREF.value
        if not (is_raw or is_weak or kind in (_PACKAGE, _BASE_NAMESPACE, _UNBOUND_VALUE)):
            return None
        self.parse_int()
        item = RObject(parse_r_object_info(RObjectType.NILVALUE.value), None, None)
        if is_raw:
            self.file.seek(self._checked_length(self.parse_int(), 1), 1)
        if kind == _PACKAGE:
            self.parse_int()
            self._parse_vector_value(references)
        if is_weak or kind == _PACKAGE:
            references.append(item)
        if (is_raw or is_weak) and parse_r_object_info(flags).attributes:
            item.attributes = self.parse_R_object(references)
        return item

    def _check_count(self, count: int) -> None:
        if count > MAX_OBJECTS:
            raise InputError(
                f"{self._reading.name} holds over the limit of {MAX_OBJECTS:,} R objects. "
                f"{SAVE_ALONE}"
            )

    def _checked_length(self, length: int, item_bytes: int) -> int:
        if length == -1:
            raise NotImplementedError("a vector of over 2^31 values")
        if not 0 <= length * item_bytes <= len(self.file) - self.file.tell():
            raise EOFError(f"it declares {length:,} values that it does not hold")
        return length

    def _next_int(self) -> int:
        """The integer that `parse_int` will return."""
        if self.file.tell() + _INT.size > len(self.file):
            raise EOFError("it ends within an object")
        return _INT.unpack_from(self.file, self.file.tell())[0]

    def parse_int(self) -> int:
        value = self._next_int()
        self.file.seek(_INT.size, 1)
        return value

    def parse_string(self, length: int) -> bytes:
        return self.file.read(self._checked_length(length, 1))

    def _parse_array_values(self, dtype: Any, length: int) -> np.ndarray:
        stored, start = np.dtype(dtype).newbyteorder(">"), self.file.tell()
        self.file.seek(self._checked_length(length, stored.itemsize) * stored.itemsize, 1)
        return np.frombuffer(self.file, stored, length, start).astype(dtype)

    def _parse_bytecode(self, reference_list: Any, bytecode_rep_list: Any = None) -> Any:
        """Pass over compiled code. rdata loses its place at a call that has attributes."""
        self.parse_int()
        kind, parts_left = RObjectType.BCODE.value, 0
        while True:
            if kind == RObjectType.BCREPDEF.value:
                _, kind = self.parse_int(), self.parse_int()
            if kind in (RObjectType.ATTRLANG.value, RObjectType.ATTRLIST.value):
                self.parse_R_object(reference_list)
                kind = RObjectType.LIST.value
            if kind == RObjectType.BCREPREF.value:
                self.parse_int()
            else:  # the instructions, the tag of a call's cell, or a constant
                self.parse_R_object(reference_list)
            if kind == RObjectType.BCODE.value:
                parts_left += self._checked_length(self.parse_int(), _INT.size)
            elif kind in _PAIRLISTS:
                parts_left += 2
            if not parts_left:
                return None
            self._check_count(self._count + parts_left)
            kind, parts_left = self.parse_int(), parts_left - 1

    def _parse_vector_value(self, reference_list: Any, bytecode_rep_list: Any = None) -> Any:
        length = self._checked_length(self.parse_int(), _INT.size)
        if length and self._next_int() & 0xFF == RObjectType.CHAR.value:
            return self._parse_texts(length)
        self._check_count(self._count + length)
        return [self.parse_R_object(reference_list) for _ in range(length)]

    def _parse_texts(self, length: int) -> list[str | None]:
        self._reading.allowance.spend(_TEXT_BYTES * length)
        texts, read, text_type = [], self.file.read, RObjectType.CHAR.value
        for _ in range(length):
            flags, size = _TWO_INTS.unpack(read(_TWO_INTS.size))
            if flags & 0xFF != text_type or size < -1:
                raise ValueError("it has a character vector that holds other things")
            texts.append(None if size == -1 else _decoded(self.parse_string(size), flags >> 12))
        return texts

    def expand_altrep_to_object(self, info: RObject, state: RObject) -> tuple[RObjectInfo, Any]:
        """R saves 1:n as three numbers, and as.character(x) as x."""
        name = get_altrep_name(info)
        if name not in self.altrep_constructor_dict:
            raise NotImplementedError(quoted(name.decode(errors="replace")))
        if name == b"deferred_string":
            numbers = state.value[0].value
            self._reading.allowance.spend(_TEXT_BYTES * len(numbers))
            texts = [None if x is None or x != x else f"{x:.15g}" for x in numbers.tolist()]
            return parse_r_object_info(RObjectType.STR.value), texts
        if name.startswith(b"compact_"):
            length, start, step = map(int, state.value)
            self._reading.allowance.spend(8 * abs(length))
            is_whole = name == b"compact_intseq"
            kind = RObjectType.INT if is_whole else RObjectType.REAL
            dtype = np.dtype(np.int32 if is_whole else np.float64)
            numbers = np.arange(start, start + length * step, step, dtype=dtype)
            return parse_r_object_info(kind.value), numbers
        return super().expand_altrep_to_object(info, state)


def _decoded(text: bytes, flags: int) -> str:
    if not flags & CharFlags.LATIN1.value:
        try:
            return text.decode()
        except UnicodeDecodeError:  # the native encoding of R on Windows, before version 4.2
            pass
    return text.decode("cp1252", errors="replace")
