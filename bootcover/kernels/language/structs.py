"""Named groups of arrays that reach a kernel as one pointer.

numba passes a named tuple of arrays field by field, several hundred words for each call, which costs more
than a small model's whole likelihood. A `Struct` holds its arrays' addresses in a table instead. Its
annotations fix each field's type, so every entry point has exactly one compiled signature.
"""

import operator
from typing import Annotated, Any, ClassVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import NativeValue, lower_builtin, models, register_model, unbox

from bootcover.kernels.language.compiler import INTERPRETED
from bootcover.kernels.language.lanes import WIDTH, InterpretedLanes, lanes_type


class _SpanType(types.Type):
    """An array with no length and no negative indices: a pointer, and a matrix's row length."""

    def __init__(self, item: Any, ndim: int) -> None:
        self.item, self.ndim = item, ndim
        super().__init__(f"bootcover.Span({item}, {ndim})")


class _StructType(types.Type):
    def __init__(self, name: str) -> None:
        self.fields: dict[str, Any] = {}
        super().__init__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _StructType, (self.name,)  # numba keeps one type of each name, which has the fields


Vector = Annotated[Any, _SpanType(types.float64, 1)]
Matrix = Annotated[Any, _SpanType(types.float64, 2)]
IntVector = Annotated[Any, _SpanType(types.int64, 1)]
IntMatrix = Annotated[Any, _SpanType(types.int64, 2)]
LaneVector = Annotated[Any, _SpanType(lanes_type, 1)]
LaneMatrix = Annotated[Any, _SpanType(lanes_type, 2)]
SameStruct = Annotated[Any, None]  # another struct of the same class; given as None, it is the struct itself
Table = Any  # an ordinary C-ordered float array with a row per replicate

_SCALARS = {int: types.int64, float: types.float64}
_WORD = ir.IntType(64)


class Struct:
    _numba_type_: ClassVar[_StructType]

    def __init_subclass__(cls) -> None:
        cls._numba_type_ = own = _StructType(f"bootcover.{cls.__name__}")
        for name, hint in cls.__annotations__.items():
            own.fields[name] = _SCALARS.get(hint) or hint.__metadata__[0] or own

    def __init__(self, **values: Any) -> None:
        self._words = np.empty(2 * len(self._numba_type_.fields), np.int64)
        self._address, words = self._words.ctypes.data, []
        for name, kind in self._numba_type_.fields.items():
            value = values[name]
            if isinstance(kind, _SpanType):
                value = np.ascontiguousarray(value, np.int64 if kind.item is types.int64 else np.float64)
                words += [value.ctypes.data, value.shape[1] if kind.ndim == 2 else 0]
                if INTERPRETED and kind.item == lanes_type:
                    value = value.view(InterpretedLanes)
            elif isinstance(kind, _StructType):
                words += [(value or self)._address, 0]
                if INTERPRETED:  # otherwise the cycle would keep large arrays alive
                    value = value or self
            else:
                value = int(value) if kind is types.int64 else float(value)
                words += [value if kind is types.int64 else int(np.float64(value).view(np.int64)), 0]
            setattr(self, name, value)
        self._words[:] = words

    def replaced(self, **values: Any) -> Any:
        """A copy with these fields changed, which shares the other arrays."""
        return type(self)(**self.__getstate__() | values)

    def __getstate__(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self._numba_type_.fields}
        return {name: None if value is self else value for name, value in values.items()}

    def __setstate__(self, values: dict[str, Any]) -> None:
        Struct.__init__(self, **values)  # addresses do not survive a copy


def lane_arrays(**shapes: int | tuple[int, int]) -> dict[str, Any]:
    """Zeroed lane arrays, cut from one buffer so that each value sits on its own cache line."""
    counts = [shape if isinstance(shape, int) else shape[0] * shape[1] for shape in shapes.values()]
    buffer = np.zeros((sum(counts) + 1) * WIDTH)
    start = -buffer.ctypes.data // 8 % WIDTH
    arrays = {}
    for (name, shape), count in zip(shapes.items(), counts, strict=True):
        full_shape = (shape, WIDTH) if isinstance(shape, int) else (*shape, WIDTH)
        arrays[name] = buffer[start : start + count * WIDTH].reshape(full_shape)
        start += count * WIDTH
    return arrays


register_model(_StructType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD.as_pointer()))
register_model(_SpanType)(
    lambda manager, kind: models.StructModel(
        manager, kind, [("data", types.CPointer(kind.item)), ("row_length", types.int64)]
    )
)


@unbox(_StructType)
def _unbox_struct(kind: Any, value: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(value, "_address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(unboxer.builder.bitcast(pointer, _WORD.as_pointer()))


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: Any, name: str) -> Any:  # type: ignore[override]
        return struct.fields.get(name)


@lower_getattr_generic(_StructType)
def _field(context: Any, builder: Any, struct: Any, table: Any, name: str) -> Any:
    def word(offset: int) -> Any:
        loaded = builder.load(builder.gep(table, [_WORD(2 * list(struct.fields).index(name) + offset)]))
        loaded.set_metadata("invariant.load", builder.module.add_metadata([]))  # so loops hoist it
        return loaded

    kind = struct.fields[name]
    if isinstance(kind, _StructType):
        return builder.inttoptr(word(0), _WORD.as_pointer())
    if not isinstance(kind, _SpanType):
        return builder.bitcast(word(0), context.get_value_type(kind))
    data = builder.inttoptr(word(0), context.get_value_type(types.CPointer(kind.item)))
    return cgutils.make_anonymous_struct(builder, [data, word(1)])


def _item_type(span: Any, index: Any) -> Any:
    is_row = span.ndim == 2 and isinstance(index, types.Integer)
    return _SpanType(span.item, 1) if is_row else span.item


@infer_global(operator.getitem)
class _GetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return _item_type(*arguments)(*arguments) if isinstance(arguments[0], _SpanType) else None


@infer_global(operator.setitem)
class _SetItem(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return types.none(*arguments) if isinstance(arguments[0], _SpanType) else None


def _address_of(builder: Any, call: Any, span: Any, index: Any) -> Any:
    if call.args[0].ndim == 2:
        is_row = isinstance(call.args[1], types.Integer)
        row, column = (index, _WORD(0)) if is_row else cgutils.unpack_tuple(builder, index, 2)
        index = builder.add(builder.mul(row, builder.extract_value(span, 1)), column)
    return builder.gep(builder.extract_value(span, 0), [index], inbounds=True)


@lower_builtin(operator.getitem, _SpanType, types.Any)
def _get_item(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    address = _address_of(builder, call, *arguments)
    if isinstance(call.return_type, _SpanType):
        return cgutils.make_anonymous_struct(builder, [address, _WORD(0)])
    return builder.load(address, align=8)


@lower_builtin(operator.setitem, _SpanType, types.Any, types.Any)
def _set_item(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[2], call.args[2], call.args[0].item)
    builder.store(value, _address_of(builder, call, *arguments[:2]), align=8)
    return context.get_dummy_value()
