"""A value arrives with its type and content, and a forged message is refused or harmless."""

import collections
import copy
import datetime as dt
import socket
import subprocess
import sys
import zoneinfo
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction

import mpmath
import msgspec
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st

from grader.runner.protocol.channel import FROM_WORKER_DECODER, HEADER, Channel
from grader.runner.protocol.codecs import CODECS
from grader.runner.protocol.errors import ProtocolError
from grader.runner.protocol.requests import Response, SerializedValue
from grader.runner.protocol.serialization import Tensor, TooLargeError, deserialize, serialize

MAX_BYTES = 1 << 20
x, n = sympy.Symbol("x", positive=True), sympy.Symbol("n", integer=True)
f = sympy.Function("f")
BERLIN = zoneinfo.ZoneInfo("Europe/Berlin")
DENSE = np.array([[0, 1.5, 0, 0], [2j, 0, 0, 3]])
TABLE = pd.DataFrame(
    {
        "float": [1.5, np.nan, 3],
        "int8": np.int8([1, 2, 3]),
        "nullable": pd.array([1, None, 3], "Int32"),
        "boolean": pd.array([True, None, False]),
        "str": ["a", None, "c"],
        "string": pd.array(["a", None, "c"], "string"),
        "object": pd.Series(["a", Fraction(1, 3), (1, 2)], dtype=object),
        "object_text": pd.Series(["a", "b", "c"], dtype=object),
        "category": pd.Categorical(["lo", "hi", None], ["lo", "hi"], ordered=True),
        "bins": pd.cut([1, 5, 9], 2),
        "date": pd.date_range("2026-03-28", periods=3),
        "zoned": pd.date_range("2026-03-28", periods=3, tz=BERLIN),
        "duration": pd.to_timedelta([1, None, 3], "h"),
        "period": pd.period_range("2026-01", periods=3, freq="M"),
    }
)
EXAMPLES = [
    *(2**63, -(2**63), 2**64, -(7**20_000), [2**70] * 40, list(range(40)), [0, 0.5] * 40),
    *(tuple(range(70_000)), [np.float64(1.5)] * 40, "é" * 2000, ["word", None] * 40),
    *(..., range(1, 9, 2), slice(1, None), bytearray(b"ab"), int, np.float32, KeyError, type(None)),
    collections.OrderedDict(b=1, a=2),
    collections.Counter("abca"),
    *([1j] * 40, (np.complex128(1),) * 40, [np.uint8(1)] * 40, [1j, 0.5] * 40, [np.True_] * 40),
    collections.defaultdict(list, a=[1]),
    collections.deque([1, 2], 3),
    dt.datetime(2026, 10, 25, 2, 30, tzinfo=BERLIN, fold=1),
    dt.time(1, tzinfo=dt.timezone(dt.timedelta(hours=1), "CET")),
    np.array([Fraction(1, 3), [1], None], dtype=object),
    np.array(["a", "bc"], dtype=np.dtypes.StringDType()),
    np.array([(1, [2.0, 3.0], "a")], dtype=[("i", "i2"), ("v", "f8", 2), ("o", object)]),
    *(np.eye(2).view(np.matrix), np.ma.masked_array([1, 2], [0, 1]), np.dtype("f4"), np.str_("")),
    *(
        getattr(scipy.sparse, f"{format}_{kind}")(DENSE)
        for format in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
        for kind in ("array", "matrix")
    ),
    scipy.sparse.bsr_array(DENSE, blocksize=(2, 2)),
    scipy.sparse.coo_array(np.arange(3)),
    scipy.sparse.csr_array((0, 3)),
    TABLE,
    TABLE.iloc[:0],
    pd.DataFrame(),
    pd.DataFrame([[1, 2]], columns=["a", "a"]),
    TABLE.set_index(["str", "int8"]).iloc[:, :1],
    *(TABLE.set_index(name)["float"] for name in ("nullable", "object_text", "bins", "period")),
    TABLE.groupby("category", observed=False)[["float"]].agg(["mean", "size"]),
    pd.Series([1, 2], pd.date_range("2026", periods=2, freq="ME", tz="UTC"), name=("a", 1)),
    pd.interval_range(0, 2),
    *(pd.NA, pd.NaT, pd.Timestamp("2026-01-01 00:00:00.000000001", tz=BERLIN)),
    *(pd.Timedelta(1), pd.Period("2026Q1"), pd.Interval(0, 1.5)),
    *(sympy.Integer(0), sympy.Rational(-1, 3), sympy.Float("0.1", 40), sympy.Float(0), sympy.true),
    *(sympy.oo, sympy.E, sympy.sqrt(2) * sympy.I + sympy.pi, sympy.Dummy("d"), sympy.S.Reals),
    sympy.Add(x, x, evaluate=False),
    sympy.exp(-(10**7) * x) * sympy.besselj(n, x) / sympy.factorial(n),
    sympy.Eq(f(x).diff(x, 2), sympy.Integral(f(x), (x, 0, 1)) + sympy.Sum(n, (n, 1, 9))),
    sympy.Piecewise((sympy.Max(x, 1), (x > 1) & (x < 3)), (0, True)),
    sympy.series(sympy.sin(x), x),
    sympy.Interval.open(0, 1) | sympy.FiniteSet(3, 4),
    *(sympy.Matrix([[x, 1], [sympy.S.Half, 0]]), sympy.ImmutableMatrix([1, 2]), sympy.zeros(0, 2)),
    sympy.SparseMatrix(2, 2, {(0, 1): x}),
]

hashables = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(-(10**40), 10**40)
    | st.floats(allow_nan=False)
    | st.complex_numbers(allow_nan=False)
    | st.fractions()
    | st.decimals(allow_nan=False)
    | st.text()
    | st.binary()
    | st.dates()
    | st.datetimes()
    | st.timedeltas(),
    lambda inner: st.tuples(inner, inner) | st.frozensets(inner, max_size=3),
    max_leaves=4,
)
dtypes = (
    numpy_st.scalar_dtypes()
    | numpy_st.unicode_string_dtypes()
    | numpy_st.byte_string_dtypes()
    | numpy_st.array_dtypes(max_size=2)
    | st.just(np.dtype(np.longdouble))
)
arrays = dtypes.flatmap(
    lambda dtype: numpy_st.arrays(
        dtype,
        numpy_st.array_shapes(min_dims=0, min_side=0, max_side=3),
        elements=st.floats(-9, 9) if dtype == np.longdouble else None,
    )
)
examples = st.integers(0, len(EXAMPLES) - 1).map(lambda index: EXAMPLES[index])
values = st.recursive(
    hashables | st.floats() | arrays | examples | st.sets(hashables, max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(hashables, inner, max_size=3)
    ),
    max_leaves=5,
)


def assert_identical(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(got, expected, check_exact=True, check_index_type=True)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(got, expected, check_exact=True, check_index_type=True)
    elif isinstance(expected, pd.Index):
        pd.testing.assert_index_equal(got, expected, exact=True)
    elif scipy.sparse.issparse(expected):
        assert getattr(got, "blocksize", None) == getattr(expected, "blocksize", None)
        assert_identical(got.toarray(), expected.toarray())
    elif isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        with np.printoptions(floatmode="unique"):
            assert repr(got) == repr(expected)
    elif isinstance(expected, dict):
        assert_identical(list(got.items()), list(expected.items()))
    elif isinstance(expected, (list, tuple)):
        for item, expected_item in zip(got, expected, strict=True):
            assert_identical(item, expected_item)
    elif isinstance(expected, (int, set, frozenset)):
        assert got == expected
    elif isinstance(expected, (sympy.Basic, sympy.MatrixBase)):
        assert got == expected
        assert got.subs(x, 2).doit() == expected.subs(x, 2).doit()
    else:
        assert repr(got) == repr(expected)


def receive_message(data, max_bytes=MAX_BYTES):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(data)
        theirs.shutdown(socket.SHUT_WR)
        channel = Channel(ours, FROM_WORKER_DECODER)
        while (message := channel.poll(max_bytes)) is None:
            pass
        return message


def forge(structure, data=bytes(8)):
    return SerializedValue(msgspec.msgpack.encode(structure), data)


def forge_codec(name, *parts):
    """Serialize `parts` honestly, and label them as the parts of the codec `name`."""
    serialized = serialize(list(parts), exact=True)
    _, _, nodes = msgspec.msgpack.decode(serialized.structure)
    return forge(["c", name, nodes], serialized.data)


@pytest.mark.parametrize("value", EXAMPLES, ids=lambda value: type(value).__name__)
def test_each_example_keeps_its_type_and_value(value):
    assert_identical(deserialize(serialize(value, exact=True), MAX_BYTES), value)
    as_argument = serialize(value, exact=True, is_argument=True)
    assert_identical(deserialize(as_argument, in_worker=True), value)


@settings(max_examples=150)
@given(values)
def test_a_round_trip_keeps_type_and_value(value):
    assert_identical(deserialize(serialize(value, exact=True)), value)


def test_a_large_sparse_matrix_costs_only_its_nonzeros():
    identity = scipy.sparse.eye_array(50_000, format="csr")
    copied = deserialize(serialize(identity, 4 * MAX_BYTES), 4 * MAX_BYTES)
    assert (type(copied), copied.nnz) == (type(identity), 50_000)


@pytest.mark.parametrize(
    "value",
    [np.broadcast_to(1.0, (10**6, 10**6)), range(10**12), [0] * 10**6, "x" * 2 * MAX_BYTES],
    ids=["view", "range", "list", "str"],
)
def test_serialize_refuses_a_value_past_the_limit(value):
    with pytest.raises(TooLargeError):
        serialize(value, MAX_BYTES)


def test_serialize_refuses_a_cycle():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(TooLargeError):
        serialize(cycle)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.int32(3), 3),
        *(
            ([np.dtype(code).type(1)] * 40, [np.dtype(code).type(1).item()] * 40)
            for code in "?ildDU"
        ),
        ([np.complex128(1), 0.5] * 20, [1 + 0j, 0.5] * 20),
        ([np.float32(1)] * 40, [np.float32(1)] * 40),
        (mpmath.matrix([[1, 2], [3, 0.5]]), np.array([[1, 2], [3, 0.5]])),
        (type("Subclass", (pd.Series,), {})({"a": 1}), pd.Series({"a": 1})),
        ([np.float64(0.5)] * 40, [0.5] * 40),
        (range(3), [0, 1, 2]),
        (sympy.Integer(10) ** 30, 10**30),
        (np.eye(2).view(np.matrix), np.eye(2)),
        (np.ma.masked_array([1, 2], [0, 1]), np.array([1, np.nan])),
        (np.array([Fraction(1, 2), 1], dtype=object), np.array([0.5, 1])),
        (np.array([2**63, -1], dtype=object), np.array([2**63, -1], dtype=object)),
        (np.array(["a", "b"]), ["a", "b"]),
        (collections.defaultdict(lambda: 0, a=np.True_), {"a": True}),
        *((value, value) for value in ({1, 2}, TABLE, x + 1, 1j)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_lenient_conversion_loses_nothing(value, expected):
    assert_identical(deserialize(serialize(value)), expected)


@pytest.mark.parametrize(
    "value",
    [sympy.sqrt(2), Decimal(2).sqrt(), Fraction(2**0.5), sympy.Matrix([sympy.sqrt(2)]),
     scipy.sparse.dia_array([[2**0.5]])],
    ids=lambda value: type(value).__name__,
)  # fmt: skip
def test_a_lenient_value_works_in_plain_float_comparisons(value):
    got = deserialize(serialize(value))
    np.testing.assert_allclose(got, 2**0.5)
    if not np.ndim(got):
        np.testing.assert_allclose([got, got], 2**0.5)
        assert got == pytest.approx(2**0.5)
        assert got == value


def test_decoding_imports_only_the_libraries_that_a_value_needs():
    value = [Tensor(np.ones(2)), Fraction(1, 3), {1}, 2**70]
    data = msgspec.msgpack.encode(serialize(value, is_argument=True))
    code = (
        "import sys, msgspec, grader.rubric\n"
        "from grader.runner.protocol.serialization import SerializedValue, deserialize\n"
        f"value = deserialize(msgspec.msgpack.decode({data!r}, type=SerializedValue))\n"
        "print(value[0], {'torch', 'scipy', 'pandas', 'sympy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[1. 1.] set()\n"


INDICES = [np.array([0]), np.array([0])]
TOWER = [*[("Rational", 9, 1)] * 4, *[("Node", "Pow", 2)] * 3]
FORGERIES = {
    "object dtype": forge(["a", "|O8", [1]]),
    "huge shape": forge(["a", "<f8", [2**31, 2**31]]),
    "huge empty shape": forge(["a", "<f8", [2**31, 0]]),
    "huge item": forge(["a", "<U99999999", [0]]),
    "missing data": forge(["a", "<f8", [2]]),
    "zero time unit": forge(["a", "<m8[0s]", [1]]),
    "code point": forge(["a", "<U1", [1]], b"\xff" * 4),
    "item count": forge(["b", "list", 8, 2**31]),
    "extension": forge(msgspec.msgpack.Ext(1, b"x")),
    "undeclared reference": forge(["o", 0, ["m", "C"]]),
    "nesting": SerializedValue(b"\x93\xa1c\xa4list\x91" * 50_000 + b"\xc0", b""),
    "unhashable key": forge_codec("builtins.dict", [[]], [1]),
    "hash collisions": forge_codec("builtins.set", [i * sys.hash_info.modulus for i in range(999)]),
    "array interface": serialize(
        pd.Series({"__array_interface__": {"data": (8, False), "shape": (1,), "typestr": "<f8"}})
    ),
    "huge range": forge_codec("builtins.range", 0, 10**12, 1),
    "bytearray of a size": forge_codec("builtins.bytearray", 10**12),
    "fraction from text": forge_codec("fractions.Fraction", "1e999999999", 1),
    "huge fraction": forge_codec("fractions.Fraction", 3**200_000, 2**300_000 + 1),
    "huge decimal": forge_codec("decimal.Decimal", "1e999999999"),
    "function by name": forge_codec("builtins.type", "builtins", "eval"),
    "class with effects": forge_codec("builtins.type", "numpy", "memmap"),
    "sparse index": forge_codec(
        "scipy.sparse", "csr", False, (2, 2), (1, 1), np.ones(1), [np.array([2**32]), np.array([0])]
    ),
    "sparse shape": forge_codec(
        "scipy.sparse", "csr", False, (2**40, 2), (1, 1), np.ones(1), INDICES
    ),
    "sparse block": forge_codec(
        "scipy.sparse", "bsr", False, (2**15,) * 2, (2**15,) * 2, np.ones(1), INDICES
    ),
    "sparse diagonals": forge_codec(
        "scipy.sparse",
        "dia",
        False,
        (9999,) * 2,
        (1, 1),
        np.ones(9999),
        [np.arange(9999), np.zeros(9999, int)],
    ),
    "category code": forge_codec("pandas.Categorical", np.array([7]), pd.Index(["a"]), False),
    "power tower": forge_codec("sympy.Basic", TOWER),
    "huge factorial": forge_codec(
        "sympy.Basic", [("Rational", 10**9, 1), ("Node", "factorial", 1)]
    ),
    "huge float": forge_codec("sympy.Basic", [("Float", 1, 10**12, 53)]),
    "sympy function": forge_codec("sympy.Basic", [("Symbol", "1", {}, 0), ("Node", "sympify", 1)]),
    "sympy arity": forge_codec("sympy.Basic", [("Node", "sin", 0)]),
    "sympy depth": forge_codec(
        "sympy.Basic", [("Symbol", "x", {}, 0), *[("Node", "sin", 1)] * 999]
    ),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_deserialize_refuses_a_forged_value(name):
    with pytest.raises(ProtocolError):
        deserialize(FORGERIES[name], MAX_BYTES)


def test_an_expression_is_decoded_without_evaluation():
    tokens = [("Rational", 100_000, 1), ("Node", "factorial", 1)]
    assert deserialize(forge_codec("sympy.Basic", tokens)).func is sympy.factorial


def list_slots(node):
    """Yield (list, index) for each item of a decoded structure."""
    for index, item in enumerate(node):
        yield node, index
        if isinstance(item, list):
            yield from list_slots(item)


@pytest.mark.filterwarnings("ignore")
def test_fuzzed_structures_are_refused_or_bounded():
    rng = np.random.default_rng(0)
    originals = [s for value in EXAMPLES if (s := serialize([value], exact=True)).size < 9999]
    structures = [msgspec.msgpack.decode(original.structure) for original in originals]
    replacements = [
        *(None, True, -1, 0, 2**31, 2**62, 1e300, "", "dia", "Pow", "<i8", *CODECS),
        *(parent[index] for structure in structures for parent, index in list_slots(structure)),
    ]
    outcomes = collections.Counter()
    for choice in rng.integers(len(originals), size=6000):
        structure, data = copy.deepcopy(structures[choice]), bytearray(originals[choice].data)
        slots = list(list_slots(structure))
        if data and rng.random() < 0.3:
            data[rng.integers(len(data))] = rng.integers(256)
        else:
            parent, index = slots[rng.integers(len(slots))]
            parent[index] = replacements[rng.integers(len(replacements))]
        try:
            value = deserialize(forge(structure, bytes(data)), MAX_BYTES)
        except ProtocolError:
            outcomes["refused"] += 1
        else:
            outcomes["decoded"] += 1
            assert sys.getsizeof(value) < MAX_BYTES
    assert min(outcomes["refused"], outcomes["decoded"]) > 500


@settings(max_examples=200)
@given(
    hashables | arrays, st.lists(st.tuples(st.integers(0, 10**4), st.integers(0, 255)), min_size=1)
)
def test_a_corrupted_message_raises_only_protocol_errors(value, changes):
    body = msgspec.msgpack.encode(Response(serialize(value, exact=True)))
    data = bytearray(HEADER.pack(len(body)) + body)
    for index, byte in changes[:3]:
        data[index % len(data)] = byte
    with suppress(ProtocolError, EOFError):
        message = receive_message(bytes(data))
        assert isinstance(message, Response)
        if message.value:
            deserialize(message.value, MAX_BYTES)


def test_a_long_message_is_refused_before_it_is_read():
    with pytest.raises(ProtocolError):
        receive_message(HEADER.pack(2**31))
