"""Parse R's serialization format with `rdata`, adding the types that it lacks and a fast path for text."""

import bz2
import functools
import gzip
import lzma
import math
import os
import struct
from collections.abc import Callable
from typing import Any, NamedTuple
lazy from compression import zstd

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

_DECOMPRESSORS_BY_MAGIC: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x28\xb5\x2f\xfd": lambda data: zstd.decompress(data),  # the lambda defers the import
}
_WORKSPACE_MAGICS = (b"RDX", b"RDA", b"RDB")
_WORKSPACE_HEADER_BYTES = 5
_XDR_MAGIC = b"X\n"
_ASCII_ENCODING_NAMES = ("ANSI_X3.4-1968", "US-ASCII")

# Each object starts with a big-endian integer of flags, whose last byte is the type code.
_INT_BYTES = 4
_TYPE_CODE_OFFSET = 3
_HAS_ATTRIBUTES_FLAG = 1 << 9
_GENERAL_PURPOSE_SHIFT = 12
_LATIN1_FLAG = 1 << 2  # among the general-purpose bits
_UTF8_FLAG = 1 << 3
_STRING_HEADER = struct.Struct(">ii")  # the flags, and the byte count or -1 for NA

_STRING_TYPE = 9
_WEAK_REFERENCE_TYPE = 23
_RAW_TYPE = 24
_PACKAGE_TYPE = 248
_BASE_NAMESPACE_TYPE = 250
_UNBOUND_VALUE_TYPE = 252
_SKIPPED_TYPES = (_WEAK_REFERENCE_TYPE, _RAW_TYPE, _PACKAGE_TYPE, _BASE_NAMESPACE_TYPE, _UNBOUND_VALUE_TYPE)
# Inside bytecode, objects of these types have no flags of their own.
_BYTECODE_TYPES = (2, 6, 21, 239, 240, 243, 244)


class ParsedFile(NamedTuple):
    """The object in an R file, which is a pairlist for a workspace, and the encoding of unflagged text."""

    root: RObject
    native_encoding: str


def decode_string(data: bytes, encoding_flags: int, native_encoding: str) -> str:
    """Decode an R string. One without an encoding flag is in the encoding of the process that saved it."""
    if encoding_flags & _LATIN1_FLAG:
        return data.decode("cp1252")
    if encoding_flags & _UTF8_FLAG:
        return data.decode("utf-8")
    return data.decode(native_encoding)


def _resolve_native_encoding(requested_encoding: str | None, recorded_encoding: str | None) -> str:
    if requested_encoding:
        return requested_encoding
    # In the C locale R records ASCII, whatever bytes its strings hold.
    if not recorded_encoding or recorded_encoding in _ASCII_ENCODING_NAMES:
        return "utf-8"
    return recorded_encoding


def _create_object_info(object_type: RObjectType) -> RObjectInfo:
    return RObjectInfo(object_type, object=False, attributes=False, tag=False, gp=0, reference=0)


def _expand_sequence(object_type: RObjectType, dtype: type, state: RObject) -> tuple[RObjectInfo, Any]:
    """Expand a compact sequence. rdata truncates a decreasing one such as 10:1."""
    length, start, step = state.value
    values = start + step * np.arange(int(length))
    return _create_object_info(object_type), values.astype(dtype)


def _format_number(number: float | None) -> str | None:
    """Format a number with R's 15 significant digits, but an integer with all, since it may be an id."""
    if number is None or math.isnan(number):
        return None
    return f"{number:.0f}" if number.is_integer() else f"{number:.15g}"


def _expand_deferred_strings(state: RObject) -> tuple[RObjectInfo, Any]:
    """Evaluate a deferred `as.character` of numbers. rdata fails if they include NA."""
    numbers = state.value[0].value.tolist()
    return _create_object_info(RObjectType.STR), list(map(_format_number, numbers))


_ALTREP_CONSTRUCTORS: dict[bytes, Any] = {
    **DEFAULT_ALTREP_MAP,
    b"compact_intseq": functools.partial(_expand_sequence, RObjectType.INT, np.int32),
    b"compact_realseq": functools.partial(_expand_sequence, RObjectType.REAL, np.float64),
    b"deferred_string": _expand_deferred_strings,
    b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_real"],
}


class _XdrParser(ParserXDR):
    """The parser for R's default binary format. A character vector becomes a list of str and None."""

    def __init__(self, data: bytes, offset: int, requested_encoding: str | None) -> None:
        # rdata asks for a memoryview, which its BytesIO would copy. Bytes are shared.
        super().__init__(data, expand_altrep=True, altrep_constructor_dict=_ALTREP_CONSTRUCTORS)  # type: ignore[arg-type]
        self._data = data
        self._requested_encoding = requested_encoding
        self.file.seek(offset)

    def parse_int(self) -> int:
        return int(struct.unpack(">i", self.file.read(_INT_BYTES))[0])

    def parse_extra_info(self, versions: Any) -> Any:
        extra_info = super().parse_extra_info(versions)
        self._native_encoding = _resolve_native_encoding(self._requested_encoding, extra_info.encoding)
        return extra_info

    def _parse_array_values(self, dtype: Any, length: int) -> Any:
        values = super()._parse_array_values(dtype, length)
        if len(values) != length:
            raise EOFError
        return values

    def _parse_vector_value(self, reference_list: Any, bytecode_rep_list: Any = None) -> Any:
        length_offset = self.file.tell()
        elements_offset = length_offset + _INT_BYTES
        length = int.from_bytes(self._data[length_offset:elements_offset])
        if length and self._data[elements_offset + _TYPE_CODE_OFFSET] == _STRING_TYPE:
            return self._parse_strings(elements_offset, length)
        return super()._parse_vector_value(reference_list, bytecode_rep_list)

    def _parse_strings(self, offset: int, string_count: int) -> list[str | None]:
        """Parse a character vector without the `RObject` that rdata creates for each element."""
        data = self._data
        unpack_header = _STRING_HEADER.unpack_from
        header_bytes = _STRING_HEADER.size
        strings: list[str | None] = []
        for _ in range(string_count):
            flags, byte_count = unpack_header(data, offset)
            offset += header_bytes
            if byte_count < 0:
                strings.append(None)
                continue
            encoded = data[offset : offset + byte_count]
            offset += byte_count
            if encoded.isascii():
                strings.append(encoded.decode())
            else:
                strings.append(decode_string(encoded, flags >> _GENERAL_PURPOSE_SHIFT, self._native_encoding))
        if offset > len(data):
            raise EOFError
        self.file.seek(offset)
        return strings

    def parse_R_object(  # noqa: N802 (overrides a method of rdata)
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: int | None = None
    ) -> RObject:
        """Parse the next object. Types that occur in models and functions but not in tables become NULL."""
        type_code = self._data[self.file.tell() + _TYPE_CODE_OFFSET]
        if info_int in _BYTECODE_TYPES or type_code not in _SKIPPED_TYPES:
            return super().parse_R_object(reference_list, bytecode_rep_list, info_int)
        flags = self.parse_int()
        null_object = RObject(_create_object_info(RObjectType.NILVALUE), value=None, attributes=None)
        if type_code == _RAW_TYPE:
            self.file.seek(self.parse_int(), os.SEEK_CUR)
        if type_code == _PACKAGE_TYPE:
            self.parse_int()  # always 0
            self._parse_vector_value(reference_list)
        if type_code in (_PACKAGE_TYPE, _WEAK_REFERENCE_TYPE):
            reference_list.append(null_object)  # later references are indexes into this list
        if flags & _HAS_ATTRIBUTES_FLAG:
            self.parse_R_object(reference_list or [], bytecode_rep_list)
        return null_object


def _decompress_data(data: bytes) -> bytes:
    for magic, decompress in _DECOMPRESSORS_BY_MAGIC.items():
        if data.startswith(magic):
            return decompress(data)
    return data


def parse_r_data(data: bytes, requested_encoding: str | None) -> ParsedFile:
    """Parse the bytes of an .rds or .RData file. `requested_encoding` overrides the recorded encoding."""
    data = _decompress_data(data)
    offset = _WORKSPACE_HEADER_BYTES if data.startswith(_WORKSPACE_MAGICS) else 0
    if data.startswith(_XDR_MAGIC, offset):
        parsed = _XdrParser(data, offset + len(_XDR_MAGIC), requested_encoding).parse_all()
    else:
        parsed = parse_data(data[offset:], altrep_constructor_dict=_ALTREP_CONSTRUCTORS, extension=".rds")
    return ParsedFile(parsed.object, _resolve_native_encoding(requested_encoding, parsed.extra.encoding))
