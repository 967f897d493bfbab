"""Serialize a value as bounded plain data, and deserialize what an untrusted worker sends."""

import functools
import math
import re
import struct
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from grader.runner.protocol.bounds import MAX_STRUCTURE_BYTES, Index, Text
from grader.runner.protocol.codecs import CODECS, find_codec_name, lenient
from grader.runner.protocol.codecs.arrays import Tensor
from grader.runner.protocol.codecs.base import BYTES_PER_ENTRY, Array, UnsupportedValueError
from grader.runner.protocol.errors import ProtocolError
from grader.runner.protocol.references import ObjectReference, RemoteObject
from grader.runner.protocol.requests import SerializedValue

__all__ = ["ObjectReference", "Tensor", "TooLargeError", "deserialize", "serialize"]

MAX_DEPTH = 100
MAX_NODE_COUNT = 1_000_000
# Longer flat sequences and strings are stored in `data`, where they need no node for each item.
MAX_INLINE_ITEM_COUNT = 32
MAX_INLINE_TEXT_LENGTH = 1024
PRIMITIVE_TYPES = frozenset({type(None), bool, int, float, str})
# A long sequence of one of these is sent as an array.
PACKED_SCALAR_TYPES = frozenset({complex, *(np.dtype(code).type for code in "?bhilBHILefdFD")})
# The dtypes whose buffer is the whole value. NumPy would divide by a time unit of zero.
RAW_DTYPE = re.compile(r"[<>|]([biufcSUV]\d{1,9}|[mM]8(\[([1-9]\d{0,3})?[A-Za-z]{1,2}\])?)")
MAX_CODE_POINT = 0x10FFFF
ARRAY_HEADER = struct.Struct("!BI")
ARRAY_HEADER_CODE = 0xDD


class TooLargeError(Exception):
    """A value is past the size limit or the depth limit."""


class _Array(Struct, tag="a", array_like=True):
    dtype: Text
    shape: Annotated[tuple[Index, ...], Meta(max_length=64)]
    order: Literal["C", "F"] = "C"


class _Chunk(Struct, tag="b", array_like=True):
    form: Literal["bytes", "str", "list", "tuple"]
    size: Index
    item_count: Index = 0


class _Composite(Struct, tag="c", array_like=True):
    """A list, a tuple, or the parts of a value whose codec is `name`."""

    name: Text
    parts: "list[_Node]"


_Node = bool | int | float | str | _Array | _Chunk | _Composite | ObjectReference | None
_EMPTY_DICT = _Composite("builtins.dict", [_Composite("list", []), _Composite("list", [])])
_STRUCTURE_DECODER = msgspec.msgpack.Decoder(_Node)
_ITEMS_DECODER = msgspec.msgpack.Decoder(list[bool | int | float | str | None])


class _Encoder:
    def __init__(
        self,
        max_bytes: float,
        create_reference: Callable[[Any], ObjectReference] | None,
        is_argument: bool,
        kept_types: Collection[type],
    ) -> None:
        self.remaining_bytes = max_bytes
        self.create_reference = create_reference
        self.is_argument = is_argument
        self.kept_types = kept_types
        self.node_count = 0
        self.has_references = False
        self.chunks: list[bytes] = []

    def encode(self, value: Any, depth: int, exact: bool) -> Any:
        self.node_count += 1
        if self.node_count > MAX_NODE_COUNT or depth > MAX_DEPTH:
            raise TooLargeError
        cls = type(value)
        if cls is float or value is None or cls is bool or (cls is int and abs(value) < 2**63):
            return value
        if cls is np.ndarray and value.dtype.kind in "biufc":
            # The memory layout decides how a reduction rounds.
            return self.encode_array(value, "F" if exact and value.flags.fnc else "C")
        if cls is tuple or cls is list:
            return self.encode_sequence(value, depth, exact)
        if cls is dict and not value:
            return _EMPTY_DICT
        if cls is str:
            self.check_size(len(value))
            text = value.encode(errors="replace")
            is_long = len(text) > MAX_INLINE_TEXT_LENGTH
            return self.add_chunk("str", text) if is_long else text.decode()
        if cls is bytes:
            return self.add_chunk("bytes", value)
        if cls is ObjectReference or issubclass(cls, RemoteObject):
            return self.encode_reference(value)
        if not exact and self.is_argument:
            if cls in lenient.DEFAULT_SCALAR_TYPES:
                return self.encode(value.item(), depth, exact)
        elif not exact and cls not in self.kept_types:
            if (simplified := self.simplify(value)) is not value:
                return self.encode(simplified, depth + 1, exact)
        return self.encode_object(value, depth, exact)

    def simplify(self, value: Any) -> Any:
        # A view or a sparse tensor can have far more entries than it stores.
        if isinstance(value, range):
            self.check_size(BYTES_PER_ENTRY * abs((value.stop - value.start) // value.step))
        elif lenient.is_array_like(value):
            with suppress(AttributeError, TypeError):
                self.check_size(BYTES_PER_ENTRY * math.prod(map(int, value.shape)))
        return lenient.simplify(value)

    def encode_object(self, value: Any, depth: int, exact: bool) -> Any:
        if type(value) is np.ndarray and value.dtype.names is None:
            if RAW_DTYPE.fullmatch(value.dtype.str):
                return self.encode_array(value)
        name = find_codec_name(value)
        if name and (self.is_argument or not CODECS[name].is_argument_only):
            try:
                parts = CODECS[name].encode(value)
            except UnsupportedValueError:
                pass
            else:
                exact = exact or not CODECS[name].is_container
                return _Composite(name, [self.encode(part, depth + 1, exact) for part in parts])
        if self.is_argument and not callable(value):
            if (simplified := self.simplify(value)) is not value:
                return self.encode(simplified, depth + 1, exact)
        return self.encode_reference(value)

    def encode_reference(self, value: Any) -> ObjectReference:
        self.has_references = True
        if type(value) is ObjectReference:
            return value
        if self.create_reference is None:
            raise TypeError(f"a value of type {type(value).__name__} cannot be serialized")
        return self.create_reference(value)

    def encode_sequence(self, items: Sequence[Any], depth: int, exact: bool) -> Any:
        form: Any = type(items).__name__
        if len(items) > MAX_INLINE_ITEM_COUNT:
            self.check_size(BYTES_PER_ENTRY * len(items))
            item_types = set(map(type, items))
            if not exact and not item_types.isdisjoint(lenient.DEFAULT_SCALAR_TYPES):
                items = [x.item() if type(x) in lenient.DEFAULT_SCALAR_TYPES else x for x in items]
                item_types = set(map(type, items))
            if len(item_types) == 1 and item_types <= PACKED_SCALAR_TYPES:
                if exact or self.is_argument or lenient.simplify(items[0]) is items[0]:
                    flags = [form == "tuple", complex in item_types]
                    return _Composite(
                        "grader.scalars", [self.encode_array(np.array(items)), *flags]
                    )
            if item_types <= PRIMITIVE_TYPES:
                with suppress(OverflowError, UnicodeEncodeError):
                    header_size = 3 if len(items) < 2**16 else ARRAY_HEADER.size
                    return self.add_chunk(
                        form, msgspec.msgpack.encode(items)[header_size:], len(items)
                    )
        elif all(
            type(item) is float or (type(item) is int and item.bit_length() < 63) for item in items
        ):
            self.node_count += len(items)
            return _Composite(form, list(items))
        return _Composite(form, [self.encode(item, depth + 1, exact) for item in items])

    def encode_array(self, array: Array, order: Literal["C", "F"] = "C") -> _Array:
        self.charge(max(array.nbytes, array.size * BYTES_PER_ENTRY))
        self.chunks.append(array.tobytes())
        return _Array(array.dtype.str, array.shape, order)

    def add_chunk(self, form: Any, data: bytes, item_count: int = 0) -> _Chunk:
        self.charge(max(len(data), item_count * BYTES_PER_ENTRY))
        self.chunks.append(data)
        return _Chunk(form, len(data), item_count)

    def check_size(self, size: int) -> None:
        if size > self.remaining_bytes:
            raise TooLargeError

    def charge(self, size: int) -> None:
        self.check_size(size)
        self.remaining_bytes -= size


def serialize(
    value: Any,
    max_bytes: float = math.inf,
    create_reference: Callable[[Any], ObjectReference] | None = None,
    *,
    exact: bool = False,
    is_argument: bool = False,
    kept_types: Collection[type] = (),
) -> SerializedValue:
    """Serialize `value`, calling `create_reference` for each object that has no codec.

    Unless `exact`, a result is converted leniently (except for `kept_types`), and the default
    NumPy scalars in an argument become Python numbers. Raises `TooLargeError`.
    """
    if type(value) is float:
        return SerializedValue(msgspec.msgpack.encode(value), b"")
    encoder = _Encoder(max_bytes, create_reference, is_argument, kept_types)
    structure = msgspec.msgpack.encode(encoder.encode(value, 0, exact))
    if len(structure) > min(MAX_STRUCTURE_BYTES, max_bytes):
        raise TooLargeError
    return SerializedValue(structure, b"".join(encoder.chunks), encoder.has_references)


@functools.lru_cache(maxsize=64)
def _parse_dtype(text: str) -> np.dtype[Any]:
    if not RAW_DTYPE.fullmatch(text):
        raise ValueError(f"{text!r} is not a raw dtype")
    return np.dtype(text)


class _Decoder:
    def __init__(
        self,
        serialized: SerializedValue,
        max_bytes: float,
        resolve: Callable[[ObjectReference], Any] | None,
        in_worker: bool,
        decoded_types: set[type],
    ) -> None:
        self.data = serialized.data
        self.has_references = serialized.has_references
        self.offset = 0
        self.remaining_bytes = max_bytes
        self.resolve = resolve
        self.in_worker = in_worker
        self.decoded_types = decoded_types

    def decode(self, node: Any, depth: int) -> Any:
        cls = type(node)
        if cls is _Composite:
            if node == _EMPTY_DICT:
                return {}
            if depth > MAX_DEPTH:
                raise ValueError(f"a value is nested more than {MAX_DEPTH} deep")
            parts = [self.decode(part, depth + 1) for part in node.parts]
            if node.name == "list":
                return parts
            return tuple(parts) if node.name == "tuple" else self.apply_codec(node.name, parts)
        if cls is _Array:
            return self.decode_array(node)
        if cls is _Chunk:
            return self.decode_chunk(node)
        if cls is ObjectReference:
            if not self.has_references:
                raise ValueError("a value holds an undeclared reference")
            return self.resolve(node) if self.resolve else node
        return node

    def apply_codec(self, name: str, parts: list[Any]) -> Any:
        codec = CODECS[name]
        for part, part_type in zip(parts, codec.part_types, strict=True):
            if not issubclass(type(part), part_type):
                raise ValueError(f"a part of a {name} is a {type(part).__name__}")
        if codec.count_entries:
            self.charge(BYTES_PER_ENTRY * codec.count_entries(*parts))
        value = ((self.in_worker and codec.decode_in_worker) or codec.decode)(*parts)
        if not codec.is_argument_only:
            self.decoded_types.add(type(value))
        return value

    def decode_array(self, node: _Array) -> Array:
        dtype = _parse_dtype(node.dtype)
        # An empty array costs nothing to send, whatever its other sides; `tolist` would expand it.
        entry_count = math.prod(node.shape)
        expanded_count = entry_count or math.prod(side or 1 for side in node.shape)
        self.charge(expanded_count * max(dtype.itemsize, BYTES_PER_ENTRY))
        array = np.frombuffer(self.data, dtype, entry_count, self.offset)
        self.offset += array.nbytes
        if dtype.kind == "U":
            self.decoded_types.add(np.ndarray)
        if dtype.kind == "b":
            array = array.view(np.uint8) != 0
        elif dtype.kind == "U" and array.view(f"{dtype.str[0]}u4").max(initial=0) > MAX_CODE_POINT:
            raise ValueError("a string array holds an invalid code point")
        return array.reshape(node.shape).copy(node.order)

    def decode_chunk(self, node: _Chunk) -> Any:
        self.charge(max(node.size, node.item_count * BYTES_PER_ENTRY))
        data = self.data[self.offset : self.offset + node.size]
        self.offset += node.size
        if len(data) != node.size:
            raise ValueError(f"a chunk has {len(data)} of {node.size} bytes")
        if node.form in ("bytes", "str"):
            return data if node.form == "bytes" else data.decode()
        items = _ITEMS_DECODER.decode(ARRAY_HEADER.pack(ARRAY_HEADER_CODE, node.item_count) + data)
        return items if node.form == "list" else tuple(items)

    def charge(self, size: int) -> None:
        self.remaining_bytes -= size
        if self.remaining_bytes < 0:
            raise ValueError("a value is past the size limit")


def deserialize(
    serialized: SerializedValue,
    max_bytes: float = math.inf,
    resolve: Callable[[ObjectReference], Any] | None = None,
    *,
    in_worker: bool = False,
    decoded_types: set[type] | None = None,
) -> Any:
    """Return a fresh value, in which `resolve` replaces each reference.

    The types that a codec produced are added to `decoded_types`.
    Outside the worker the input is untrusted: whatever is invalid raises `ProtocolError`.
    """
    decoder = _Decoder(
        serialized, max_bytes, resolve, in_worker, set() if decoded_types is None else decoded_types
    )
    try:
        return decoder.decode(_STRUCTURE_DECODER.decode(serialized.structure), 0)
    except Exception as error:
        # A missing library is a fault of the installation, not of the value.
        if in_worker or isinstance(error, ImportError):
            raise
        raise ProtocolError(f"{type(error).__name__}: {str(error)[:200]}") from None
