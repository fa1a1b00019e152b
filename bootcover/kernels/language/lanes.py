"""A number type that holds eight replicates' values, one in each lane of a SIMD register.

Replicates share their design, so they take the same path through every loop. Kernels are written as if
for one replicate and run for eight. A comparison gives a `Mask`, and `where` takes the place of `if`.
Each primitive has a numpy body, used under NUMBA_DISABLE_JIT=1, and the LLVM instructions that replace it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

WIDTH = 8

Lanes = Any  # a float stands for the same value in every lane
Mask = Any

VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_MASK = ir.VectorType(ir.IntType(1), WIDTH)
_MANTISSA_BITS = 52


class _LanesType(types.Type):
    def unify(self, context: Any, other: Any) -> Any:
        return self if isinstance(other, types.Float) else None


class _MaskType(types.Type):
    pass


lanes_type = _LanesType("bootcover.Lanes")
_mask_type = _MaskType("bootcover.Mask")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, VECTOR))
register_model(_MaskType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _MASK))


class InterpretedLanes(np.ndarray):
    """Lanes without the compiler: reading copies and `+=` rebinds, as for a number."""

    def __getitem__(self, index: Any) -> Any:
        if self.ndim == 3 and not isinstance(index, tuple | slice):  # a row is a pointer, so runs on
            return self.reshape(-1, WIDTH)[index * self.shape[1] :]
        item = super().__getitem__(index)
        return item.copy() if item.ndim == 1 else item

    def __setitem__(self, index: Any, value: Any) -> None:
        self.view(np.ndarray)[index] = value  # numpy would otherwise write to the copy that reading gives

    __iadd__, __isub__, __imul__ = np.ndarray.__add__, np.ndarray.__sub__, np.ndarray.__mul__  # type: ignore[assignment]
    __iand__, __ior__ = np.ndarray.__and__, np.ndarray.__or__  # type: ignore[assignment]


def _interpreted(values: Any) -> Lanes:
    values = np.asarray(values)
    return (values if values.shape == (WIDTH,) else np.full(WIDTH, values)).view(InterpretedLanes)


def _gather(builder: Any, values: list[Any], kind: Any = VECTOR) -> Any:
    vector = ir.Constant(kind, ir.Undefined)
    for lane, value in enumerate(values):
        vector = builder.insert_element(vector, value, cgutils.int32_t(lane))
    return vector


@lower_cast(types.Number, _LanesType)
def _broadcast(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    single = _gather(builder, [context.cast(builder, value, source, types.float64)])
    return builder.shuffle_vector(single, single, ir.Constant(ir.VectorType(cgutils.int32_t, WIDTH), None))


def _lower(function: Any, arity: int, emit: Callable[..., Any], kind: Any) -> None:
    """Compile `function` on arguments of `kind` to `emit`, broadcasting the plain numbers among them."""

    def generate(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        pairs = zip(arguments, call.args, strict=True)
        return emit(
            builder,
            *(
                context.cast(builder, v, t, lanes_type) if isinstance(t, types.Number) else v
                for v, t in pairs
            ),
        )

    if kind is None:
        lower_builtin(function, *[types.Any] * arity)(generate)
        return
    lower_builtin(function, *[kind] * arity)(generate)
    if arity == 2:
        lower_builtin(function, kind, types.Number)(generate)
        lower_builtin(function, types.Number, kind)(generate)


def _operator(function: Any, arity: int, kind: Any, result: Any, emit: Callable[..., Any]) -> None:
    class Template(AbstractTemplate):
        def generic(self, arguments: Any, keywords: Any) -> Any:
            if kind in arguments and all(t == kind or isinstance(t, types.Number) for t in arguments):
                return signature(result, *map(types.unliteral, arguments))
            return None

    infer_global(function)(Template)
    _lower(function, arity, emit, type(kind))


def _primitive(result: Any, emit: Callable[..., Any]) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        class Template(AbstractTemplate):
            key = function

            def generic(self, arguments: Any, keywords: Any) -> Any:
                return signature(result, *map(types.unliteral, arguments))

        infer_global(function, types.Function(Template))
        _lower(function, function.__code__.co_argcount, emit, None)
        return function

    return register


def _call(builder: Any, name: str, value: Any) -> Any:
    declared = cgutils.get_or_insert_function(builder.module, ir.FunctionType(value.type, [value.type]), name)
    return builder.call(declared, [value])


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, value: _call(builder, f"llvm.{name}.v{WIDTH}f64", value)


def _register_operators() -> None:
    for name, instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        # "contract" allows fused multiply-add and nothing else: NaN and inf keep their meaning.
        def arithmetic(builder: Any, a: Any, b: Any, instruction: str = instruction) -> Any:
            return getattr(builder, instruction)(a, b, flags=("contract",))

        for function in (getattr(operator, name), getattr(operator, "i" + name)):
            _operator(function, 2, lanes_type, lanes_type, arithmetic)
    for function, symbol in {
        operator.lt: "<",
        operator.le: "<=",
        operator.gt: ">",
        operator.ge: ">=",
    }.items():
        _operator(function, 2, lanes_type, _mask_type, lambda b, x, y, s=symbol: b.fcmp_ordered(s, x, y))
    for function in (operator.and_, operator.iand):
        _operator(function, 2, _mask_type, _mask_type, ir.IRBuilder.and_)
    for function in (operator.or_, operator.ior):
        _operator(function, 2, _mask_type, _mask_type, ir.IRBuilder.or_)
    _operator(operator.invert, 1, _mask_type, _mask_type, ir.IRBuilder.not_)
    _operator(operator.neg, 1, lanes_type, lanes_type, ir.IRBuilder.fneg)
    _operator(abs, 1, lanes_type, lanes_type, _llvm("fabs"))


_register_operators()


@_primitive(lanes_type, lambda builder, value: value)
def splat(value: float) -> Lanes:
    return _interpreted(value)


@_primitive(_mask_type, lambda builder: ir.Constant(_MASK, [1] * WIDTH))
def every_lane() -> Mask:
    return _interpreted(True)


@_primitive(_mask_type, lambda builder: ir.Constant(_MASK, [0] * WIDTH))
def no_lane() -> Mask:
    return _interpreted(False)


@_primitive(lanes_type, ir.IRBuilder.select)
def where(mask: Mask, yes: Lanes, no: Lanes) -> Lanes:
    return _interpreted(np.where(mask, yes, no))


@_primitive(types.boolean, lambda b, mask: cgutils.is_not_null(b, b.bitcast(mask, ir.IntType(WIDTH))))
def any_lane(mask: Mask) -> bool:
    return bool(np.count_nonzero(mask))


@_primitive(lanes_type, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x))
def at_least(value: Lanes, floor: Lanes) -> Lanes:
    """The larger of the two; a NaN in `value` stays."""
    return where(value < floor, floor, value)


@_primitive(lanes_type, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), y, x))
def at_most(value: Lanes, ceiling: Lanes) -> Lanes:
    return where(value > ceiling, ceiling, value)


@_primitive(lanes_type, _llvm("sqrt"))
def sqrt(value: Lanes) -> Lanes:
    return _interpreted(np.sqrt(value))


@_primitive(lanes_type, _llvm("sin"))
def sin(value: Lanes) -> Lanes:
    return _interpreted(np.sin(value))


@_primitive(lanes_type, _llvm("cos"))
def cos(value: Lanes) -> Lanes:
    return _interpreted(np.cos(value))


def _emit_erfc(builder: Any, value: Any) -> Any:
    each = [builder.extract_element(value, cgutils.int32_t(lane)) for lane in range(WIDTH)]
    return _gather(builder, [_call(builder, "erfc", single) for single in each])


@_primitive(lanes_type, _emit_erfc)
def erfc(value: Lanes) -> Lanes:
    return _interpreted(scipy.special.erfc(value))


def _shift(instruction: Callable[..., Any]) -> Callable[..., Any]:
    by = ir.Constant(_BITS, [_MANTISSA_BITS] * WIDTH)
    return lambda builder, value: builder.bitcast(
        instruction(builder, builder.bitcast(value, _BITS), by), VECTOR
    )


@_primitive(lanes_type, _shift(ir.IRBuilder.shl))
def low_bits_as_exponent(value: Lanes) -> Lanes:
    return _interpreted((np.asarray(value).view(np.uint64) << _MANTISSA_BITS).view(np.float64))


def _emit_exponent(builder: Any, value: Any) -> Any:
    shifted = builder.bitcast(_shift(ir.IRBuilder.lshr)(builder, value), _BITS)
    return builder.sitofp(builder.trunc(shifted, ir.VectorType(cgutils.int32_t, WIDTH)), VECTOR)


@_primitive(lanes_type, _emit_exponent)
def biased_exponent(value: Lanes) -> Lanes:
    return _interpreted((np.asarray(value).view(np.uint64) >> _MANTISSA_BITS).astype(float))


def _emit_look_up(builder: Any, span: Any, value: Any) -> Any:
    data, places = (
        builder.extract_value(span, 0),
        builder.fptosi(value, ir.VectorType(cgutils.int32_t, WIDTH)),
    )
    each = [builder.extract_element(places, cgutils.int32_t(lane)) for lane in range(WIDTH)]
    return _gather(builder, [builder.load(builder.gep(data, [place])) for place in each])


@_primitive(lanes_type, _emit_look_up)
def look_up(vector: Any, place: Lanes) -> Lanes:
    """In a struct's vector of plain numbers."""
    return _interpreted(vector[np.asarray(place, int)])


def _emit_mean(builder: Any, value: Any) -> Any:
    width = WIDTH
    while width := width // 2:
        halves = (list(range(first, first + width)) for first in (0, width))
        masks = (ir.Constant(ir.VectorType(cgutils.int32_t, width), half) for half in halves)
        value = builder.fadd(*(builder.shuffle_vector(value, value, mask) for mask in masks))
    return builder.fmul(builder.extract_element(value, cgutils.int32_t(0)), ir.DoubleType()(1 / WIDTH))


@_primitive(types.float64, _emit_mean)
def lane_mean(value: Lanes) -> float:
    return float(np.mean(value))


# Steele, Lea and Flood's SplitMix64: its increment, and each round's shift and multiplier.
_GOLDEN, _ROUNDS = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
_ODD_FROM_ONE = 0x3FF0000000000001  # with random bits below it, a number strictly between one and two


def random_lanes(counter: int) -> Lanes:
    """Uniform numbers between zero and one: outputs 8 counter to 8 counter + 7 of SplitMix64."""
    bits = (np.uint64(counter * WIDTH) + np.arange(WIDTH, dtype=np.uint64)) * np.uint64(_GOLDEN)
    for shift, multiplier in _ROUNDS:
        bits = (bits ^ bits >> shift) * np.uint64(multiplier)
    return _interpreted((bits >> 64 - _MANTISSA_BITS | _ODD_FROM_ONE).view(np.float64) - 1)


type_callable(random_lanes)(lambda context: lambda counter: lanes_type)


@lower_builtin(random_lanes, types.Integer)
def _random_lanes(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    def each(number: int) -> Any:
        return ir.Constant(_BITS, [number] * WIDTH)

    first = _gather(builder, [builder.mul(arguments[0], ir.IntType(64)(WIDTH))] * WIDTH, _BITS)
    bits = builder.mul(builder.add(first, ir.Constant(_BITS, list(range(WIDTH)))), each(_GOLDEN))
    for shift, multiplier in _ROUNDS:
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, each(shift))), each(multiplier))
    bits = builder.or_(builder.lshr(bits, each(64 - _MANTISSA_BITS)), each(_ODD_FROM_ONE))
    return builder.fsub(builder.bitcast(bits, VECTOR), ir.Constant(VECTOR, [1.0] * WIDTH))


def read_lanes(table: Any, first: int, column: int) -> Lanes:
    """A column's values in rows `first` onward. The last row repeats, so a one-row table broadcasts."""
    return _interpreted(table[np.minimum(first + np.arange(WIDTH), len(table) - 1), column])


def write_lanes(table: Any, first: int, column: int, value: Lanes) -> None:
    """The reverse of `read_lanes`. Lanes past the end repeat the last replicate, so may overwrite it."""
    table[np.minimum(first + np.arange(WIDTH), len(table) - 1), column] = value


type_callable(read_lanes)(lambda context: lambda table, first, column: lanes_type)
type_callable(write_lanes)(lambda context: lambda table, first, column, value: types.none)


def _cells(context: Any, builder: Any, kind: Any, table: Any, first: Any, column: Any) -> list[Any]:
    array = context.make_array(kind)(context, builder, table)
    n_rows, n_columns = cgutils.unpack_tuple(builder, array.shape)
    last = builder.sub(n_rows, n_rows.type(1))
    rows = [builder.add(first, first.type(lane)) for lane in range(WIDTH)]
    rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
    return [builder.gep(array.data, [builder.add(builder.mul(row, n_columns), column)]) for row in rows]


@lower_builtin(read_lanes, types.Array, types.Integer, types.Integer)
def _read_lanes(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    return _gather(
        builder, [builder.load(cell) for cell in _cells(context, builder, call.args[0], *arguments)]
    )


@lower_builtin(write_lanes, types.Array, types.Integer, types.Integer, _LanesType)
def _write_lanes(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    for lane, cell in enumerate(_cells(context, builder, call.args[0], *arguments[:3])):
        builder.store(builder.extract_element(arguments[3], cgutils.int32_t(lane)), cell)
    return context.get_dummy_value()
