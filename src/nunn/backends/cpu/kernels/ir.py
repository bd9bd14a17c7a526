"""A small language, embedded in Python, for kernels with explicit SIMD vectors.

A kernel is a Python function that runs once, at compile time. Arithmetic on `Value`s emits
instructions, and `loop`, `when` and `switch` emit control flow. Python's own `for` and `if` run
at compile time, so they unroll and specialise: a list of `Variable`s becomes a set of registers.
Integers are 64 bits wide, and memory addresses are integers.
"""

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any

from llvmlite import ir

from nunn.backends.cpu.target import LANES, LINE_FLOATS

I1, I8, I32, I64 = map(ir.IntType, (1, 8, 32, 64))
FLOAT, DOUBLE = ir.FloatType(), ir.DoubleType()
FLOATS = ir.VectorType(FLOAT, LANES)  # One register.
# A cache line of floats. LLVM interleaves the instructions for its registers, which hides the
# latency of a long formula.
WIDE_FLOATS, WIDE_INTS, WIDE_BYTES = (ir.VectorType(item, LINE_FLOATS) for item in (FLOAT, I32, I8))

_builders: list[ir.IRBuilder] = []  # Of the functions being defined; the last one is current.


def emit(instruction: str, *operands: Any, **options: Any) -> "Value":
    """Call a method of llvmlite's `IRBuilder`."""
    operands = tuple(item.ir if isinstance(item, Value) else item for item in operands)
    return Value(getattr(_builders[-1], instruction)(*operands, **options))


def _define_operator(
    integer: tuple[str, ...], real: tuple[str, ...] = (), swaps: bool = False
) -> Any:
    def apply(self: "Value", other: Any) -> "Value":
        operands = _unify_types(other, self) if swaps else _unify_types(self, other)
        if isinstance(getattr(self.type, "element", self.type), ir.IntType):
            return emit(*integer, *operands)
        # "contract" permits fused multiply-add. Nothing is reassociated, and NaN propagates.
        return emit(*real, *operands, flags=("contract",))

    return apply


def _define_comparison(sign: str) -> Any:
    on_floats = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    return _define_operator(("icmp_signed", sign), (on_floats, sign))


class Value:
    """A scalar or vector that exists at run time. Scalars broadcast as in NumPy."""

    def __init__(self, value: ir.Value) -> None:
        self.ir, self.type = value, value.type

    __add__ = __radd__ = _define_operator(("add",), ("fadd",))
    __mul__ = __rmul__ = _define_operator(("mul",), ("fmul",))
    __sub__, __rsub__ = (_define_operator(("sub",), ("fsub",), swaps) for swaps in (False, True))
    __truediv__, __rtruediv__ = (_define_operator((), ("fdiv",), swaps) for swaps in (False, True))
    # These four treat their operands as unsigned.
    __floordiv__, __mod__ = _define_operator(("udiv",)), _define_operator(("urem",))
    __lshift__, __rshift__ = _define_operator(("shl",)), _define_operator(("lshr",))
    __and__, __or__, __xor__ = (_define_operator((name,)) for name in ("and_", "or_", "xor"))
    __lt__, __le__, __gt__, __ge__ = map(_define_comparison, ("<", "<=", ">", ">="))
    __eq__: Any = _define_comparison("==")
    __ne__: Any = _define_comparison("!=")

    def __bool__(self) -> bool:
        raise TypeError("a Value is unknown at compile time; use when() or select()")

    def cast(self, instruction: str, result_type: ir.Type) -> "Value":
        return emit(instruction, self, result_type)

    def convert(self, instruction: str, element_type: ir.Type) -> "Value":
        """Cast each lane."""
        return self.cast(instruction, ir.VectorType(element_type, self.type.count))

    def count_up(self, lane_count: int = LINE_FLOATS) -> "Value":
        """Return the int32 vector of this integer and its successors."""
        return self.cast("trunc", I32).broadcast(lane_count) + list(range(lane_count))

    def broadcast(self, lane_count: int = LANES) -> "Value":
        undefined = ir.Constant(ir.VectorType(self.type, lane_count), ir.Undefined)
        return emit("insert_element", undefined, self, I32(0)).shuffle([0] * lane_count)

    def shuffle(self, lanes: Sequence[int], other: "Value | None" = None) -> "Value":
        """Select lanes by index. Those of `other` are numbered after this vector's."""
        mask = ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
        return emit("shuffle_vector", self, self if other is None else other, mask)

    def load(self, value_type: ir.Type = FLOATS) -> "Value":
        return emit("load", self.to_pointer(value_type), align=1)

    def load_int32(self) -> "Value":
        return self.load(I32).cast("sext", I64)

    def store(self, value: Any) -> None:
        value = to_value(value)
        emit("store", value, self.to_pointer(value.type), align=1)

    def to_pointer(self, value_type: ir.Type) -> "Value":
        return self.cast("inttoptr", value_type.as_pointer())


def to_value(number: Any, value_type: ir.Type = I64) -> Value:
    """Convert a Python number or list to a constant, and a scalar to a vector if required."""
    is_vector = isinstance(value_type, ir.VectorType)
    if isinstance(number, Value):
        is_broadcast = is_vector and not isinstance(number.type, ir.VectorType)
        return number.broadcast(value_type.count) if is_broadcast else number
    if is_vector and not isinstance(number, list):
        number = [number] * value_type.count
    return Value(ir.Constant(value_type, int(number) if isinstance(number, int) else number))


def _unify_types(*operands: Any) -> list[Value]:
    types = [operand.type for operand in operands if isinstance(operand, Value)] or [I64]
    widest = max(types, key=lambda item: isinstance(item, ir.VectorType))
    return [to_value(operand, widest) for operand in operands]


def select(condition: Value, if_true: Any, if_false: Any) -> Value:
    return emit("select", condition, *_unify_types(if_true, if_false))


def maximum(value: Value, bound: Any) -> Value:
    return select(value < bound, bound, value)


def minimum(value: Value, bound: Any) -> Value:
    return select(value > bound, bound, value)


def allocate_stack(value_type: ir.Type) -> Value:
    """Return a pointer to a local variable."""
    entry = ir.IRBuilder()
    entry.position_at_start(_builders[-1].function.entry_basic_block)
    return Value(entry.alloca(value_type))


class Variable:
    """A value that changes across iterations or branches."""

    def __init__(self, initial: Any, value_type: ir.Type = I64) -> None:
        initial = to_value(initial, value_type)
        self._type, self._pointer = initial.type, allocate_stack(initial.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return emit("load", self._pointer)

    @value.setter
    def value(self, value: Any) -> None:
        emit("store", to_value(value, self._type), self._pointer)


class Record:
    """One of the structures of `program`, at a run-time address. Attributes load its fields."""

    def __init__(self, layout: Any, base: Value, is_constant: bool = False) -> None:
        self.layout, self.base, self.is_constant = layout, base, is_constant

    def __getattr__(self, name: str) -> Any:
        field_type = dict(self.layout._fields_)[name]
        address = self.base + getattr(self.layout, name).offset
        if issubclass(field_type, ctypes.Structure):
            return Record(field_type, address, self.is_constant)
        value = address.load(FLOAT if field_type is ctypes.c_float else I64)
        if self.is_constant:  # Lets LLVM hoist the load out of loops that store.
            value.ir.set_metadata("invariant.load", _builders[-1].module.add_metadata([]))
        return value

    def __getitem__(self, row: Any) -> Value:
        """Return the address of a row of a `program.Matrix`."""
        return self.address + row * self.stride


def create_record(layout: Any, **fields: Any) -> Record:
    """Return a record on the stack. A field is an integer, or a tuple for a nested record."""
    base = allocate_stack(ir.ArrayType(I8, ctypes.sizeof(layout))).cast("ptrtoint", I64)
    for name, value in fields.items():
        for index, item in enumerate(value if isinstance(value, tuple) else [value]):
            (base + getattr(layout, name).offset + 8 * index).store(item)
    return Record(layout, base)


def when(condition: Value) -> AbstractContextManager[Any]:
    """`with when(condition):` is a run-time `if`."""
    return _builders[-1].if_then(condition.ir)


def return_if(condition: Value, result: Any = 0) -> None:
    with when(condition):
        emit("ret", to_value(result))


def loop_while(get_condition: Callable[[], Value]) -> Iterator[None]:
    """`for _ in loop_while(...)` emits its body once, inside a run-time loop."""
    builder = _builders[-1]
    header, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(header)
    builder.position_at_end(header)
    builder.cbranch(get_condition().ir, body, end)
    builder.position_at_end(body)
    yield
    builder.branch(header)
    builder.position_at_end(end)


def loop(*bounds: Any) -> Iterator[Value]:
    """A run-time `range`, with a positive step."""
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    index = Variable(start)
    for _ in loop_while(lambda: index.value < stop):
        yield index.value
        index.value = emit("add", index.value, to_value(step), flags=("nsw",))


def loop_set_bits(word: Value) -> Iterator[Value]:
    """Loop over the indices of the bits that are 1."""
    bits = Variable(word)
    for _ in loop_while(lambda: bits.value != 0):
        yield emit("cttz", bits.value, I1(1))
        bits.value &= bits.value - 1


def switch[Option](selector: Value, options: Mapping[int, Option]) -> Iterator[Option]:
    """Emit the body once per distinct option; at run time, `selector` is the key of one."""
    builder, blocks = _builders[-1], {}
    end = builder.append_basic_block()
    instruction = builder.switch(selector.ir, end)
    for key, option in options.items():
        if id(option) not in blocks:
            blocks[id(option)] = builder.append_basic_block()
            builder.position_at_end(blocks[id(option)])
            yield option
            builder.branch(end)
        instruction.add_case(I64(int(key)), blocks[id(option)])
    builder.position_at_end(end)


def switch_count(selector: Value, max_count: int) -> Iterator[int]:
    """Turn a run-time integer from 1 to `max_count` into a compile-time one."""
    return switch(selector, {count: count for count in range(1, max_count + 1)})


def call_intrinsic(name: str, result_type: ir.Type, *operands: Value) -> Value:
    signature = ir.FunctionType(result_type, [operand.type for operand in operands])
    intrinsic = _builders[-1].module.declare_intrinsic(name, fnty=signature)
    return emit("call", intrinsic, [operand.ir for operand in operands])


def get_triple() -> str:
    return _builders[-1].module.triple


def define_function(module: ir.Module, name: str, parameter_count: int, body: Any) -> ir.Function:
    """Define a function of integers, by running `body` on its parameters."""
    definition = ir.Function(module, ir.FunctionType(I64, [I64] * parameter_count), name)
    definition.attributes.add("noinline")
    definition.attributes.add("nounwind")
    entry, start = definition.append_basic_block(), definition.append_basic_block()
    ir.IRBuilder(entry).branch(start)  # `entry` holds only the stack allocations.
    _builders.append(ir.IRBuilder(start))
    try:
        result = body(*map(Value, definition.args))
        emit("ret", to_value(0 if result is None else result))
    finally:
        _builders.pop()
    return definition


def function(body: Callable[..., Any]) -> Callable[..., Value]:
    """Compile `body` to a function of its own; undecorated functions are inlined.

    Positional arguments are integers, or records that do not change during the call. Keyword
    arguments are compile-time constants, and each combination is compiled separately.
    """

    @wraps(body)
    def call(*arguments: Any, **constants: Any) -> Value:
        def run_body(*parameters: Value) -> Any:
            values = (
                Record(argument.layout, value, True) if isinstance(argument, Record) else value
                for argument, value in zip(arguments, parameters, strict=True)
            )
            return body(*values, **constants)

        module = _builders[-1].module
        name = "_".join(map(str, [body.__name__, *constants.values()]))
        if name not in module.globals:
            define_function(module, name, len(arguments), run_body).linkage = "internal"
        values = [item.base if isinstance(item, Record) else to_value(item) for item in arguments]
        return emit("call", module.globals[name], [value.ir for value in values])

    return call
