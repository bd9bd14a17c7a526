"""One OpenCL queue: its memory, and kernels compiled to fit the device's limits."""

import functools
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from nunn.backends.opencl.formulas import render_macros
from nunn.core.arrays import Array
from nunn.errors import NunnError
from nunn.extras import import_optional

import_optional("pyopencl")  # If it is missing, this error says how to install it.
import pyopencl as cl  # noqa: E402

KERNEL_DIRECTORY = resources.files(__package__) / "kernels"
C_TYPES = {"uint8": "uchar", "int32": "int", "uint32": "uint", "float32": "float"}
BUILD_OPTIONS = ["-w", "-cl-denorms-are-zero"]
ROW_SIDE, PRODUCT_SIDE = 8, 16  # A work-group has side x side items, if the device allows it.
MIN_GROUP_COUNT = 32  # Even a small GPU needs this many to hide its memory latency.

# Enqueues a compiled kernel for `count` samples from index `first`. A count of 0 changes nothing.
Launch = Callable[[int, int], object]


class Buffer(NamedTuple):
    """A C-contiguous array in device memory."""

    handle: Any
    shape: tuple[int, ...]
    dtype: np.dtype


class Kernel:
    """A file in `kernels/`, its generated definitions, and the values that it reads as `p.name`."""

    def __init__(self, name: str, definitions: str = "", /, **arguments: Any) -> None:
        self.name, self.definitions = name, definitions
        scalar_types = {bool: np.int32, int: np.int32, float: np.float32}
        self.arguments = {
            key: scalar_types[type(value)](value) if type(value) in scalar_types else value
            for key, value in arguments.items()
        }

    def render_source(self, macros: str, epilogue: str) -> str:
        """Sizes are arguments, not macros, so that layers and runs share compiled programs."""
        parameters = ["int first", "int count"]
        for name, value in self.arguments.items():
            kind = C_TYPES[value.dtype.name]
            is_buffer = isinstance(value, Buffer)
            parameters.append(f"global {kind} *{name}" if is_buffer else f"{kind} {name}")
        struct = f"typedef struct {{ {'; '.join(parameters)}; }} Arguments;"
        prelude, common, body = map(_read_source, ("prelude", "common", self.name))
        entry = f"""kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1)))
            void {self.name}_kernel({", ".join(parameters)}) {{
            local Shared shared; const Arguments p = {{first, count, {", ".join(self.arguments)}}};
            run(p, &shared); }}"""
        return "\n".join([macros, prelude, struct, self.definitions, common, body, epilogue, entry])

    def get_values(self) -> tuple[Any, ...]:
        return tuple(v.handle if isinstance(v, Buffer) else v for v in self.arguments.values())


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        cause = str(error).splitlines()[0]
        raise NunnError(
            f"the OpenCL device failed ({cause}); choose another `device`, or `backend` cpu"
        ) from error


class Runtime:
    """An in-order queue. Only `write`, `read` and waiting for an event may block."""

    @_translate_errors()
    def __init__(self, device: Any) -> None:
        self.device, self.description = device, f"opencl, {device.name.strip()}"
        self.driver_version = device.driver_version
        self._queue = cl.CommandQueue(_get_context(device))

    @_translate_errors()
    def allocate(self, *shape: int, dtype: DTypeLike = np.float32) -> Buffer:
        """Return a buffer of zeros."""
        size = max(1, math.prod(shape)) * np.dtype(dtype).itemsize
        if size > (limit := self.device.max_mem_alloc_size):
            raise NunnError(
                f"this job needs a buffer of {size / 1e6:,.0f} MB, and the OpenCL device allows "
                f"{limit / 1e6:,.0f} MB; use `backend` cpu"
            )
        handle = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, size)
        cl.enqueue_fill_buffer(self._queue, handle, np.zeros(1, dtype), 0, size)
        return Buffer(handle, shape, np.dtype(dtype))

    def upload(self, array: Array) -> Buffer:
        buffer = self.allocate(*array.shape, dtype=array.dtype)
        self.write(buffer, array)
        return buffer

    @_translate_errors()
    def write(self, buffer: Buffer, array: Array) -> None:
        """Overwrite the leading rows of `buffer` with `array`, cast to the buffer's dtype."""
        cl.enqueue_copy(self._queue, buffer.handle, np.ascontiguousarray(array, buffer.dtype))

    @_translate_errors()
    def read(self, buffer: Buffer, row_count: int | None = None) -> Array:
        array = np.empty((row_count or buffer.shape[0], *buffer.shape[1:]), buffer.dtype)
        cl.enqueue_copy(self._queue, array, buffer.handle)
        return array

    @_translate_errors()
    def copy(self, buffer: Buffer) -> Buffer:
        result = self.allocate(*buffer.shape, dtype=buffer.dtype)
        cl.enqueue_copy(self._queue, result.handle, buffer.handle)
        return result

    def compile_rows(self, kernel: Kernel, row_count: int) -> Launch:
        """Compile a kernel that has a work-group per row."""
        return self._compile_to_fit(kernel, "", ROW_SIDE, 1, lambda _: row_count)

    def compile_product(self, kernel: Kernel, shape: tuple[int, int, int]) -> Launch:
        """Compile a kernel that defines a `Product` of at most (rows, columns, terms)."""
        product = _read_source("product")
        item_tile = select_item_tile(shape, self.device.max_compute_units)
        count_groups = functools.partial(_count_tiles, *shape[:2])
        return self._compile_to_fit(kernel, product, PRODUCT_SIDE, item_tile, count_groups)

    @_translate_errors()
    def record_event(self) -> Callable[[], object]:
        """Return a function that waits for the work that has been enqueued until now."""
        event = cl.enqueue_marker(self._queue)
        self._queue.flush()
        return _translate_errors()(lambda: event.wait())

    @_translate_errors()
    def _compile_to_fit(
        self, kernel: Kernel, epilogue: str, side: int, tile: int, count_groups: Callable
    ) -> Launch:
        """Use the largest work-group and item tile, up to `side` and `tile`, that can run."""
        device, info = self.device, cl.kernel_work_group_info
        while side * side > min(device.max_work_group_size, device.max_work_item_sizes[0]):
            side //= 2
        while side:
            tile = min(tile, side)
            macros = render_macros(SIDE=side, ITEM_TILE=tile)
            program = _build_program(device, kernel.render_source(macros, epilogue))
            compiled = cl.Kernel(program, f"{kernel.name}_kernel")
            # A kernel that uses many registers can have a lower limit than the device.
            query = functools.partial(compiled.get_work_group_info, device=device)
            fits_memory = query(info.LOCAL_MEM_SIZE) <= device.local_mem_size
            if fits_memory and query(info.WORK_GROUP_SIZE) >= side * side:
                break
            side //= 2
        else:
            raise NunnError("the OpenCL device is too small for the kernels; use `backend` cpu")
        values, sizes = kernel.get_values(), ((count_groups(side * tile) * side**2,), (side**2,))
        # With declared types, pyopencl sets arguments many times faster.
        types = [getattr(value, "dtype", None) for value in values]
        compiled.set_scalar_arg_dtypes([np.int32, np.int32, *types])
        return _translate_errors()(lambda *batch: compiled(self._queue, *sizes, *batch, *values))


def select_item_tile(shape: tuple[int, int, int], compute_unit_count: int) -> int:
    """For `product.cl`. Larger tiles reuse more of what they load, but there must be enough."""
    row_count, column_count, term_count = shape
    min_count = max(compute_unit_count, MIN_GROUP_COUNT)
    # The largest use so many registers that they are faster only for long sums.
    for item_tile in (8, 4, 2) if term_count >= 256 else (4, 2):
        tile = PRODUCT_SIDE * item_tile
        is_filled = tile <= 1.5 * min(row_count, column_count)
        if is_filled and _count_tiles(row_count, column_count, tile) >= min_count:
            return item_tile
    return 1


def _count_tiles(row_count: int, column_count: int, size: int) -> int:
    return -(-row_count // size) * -(-column_count // size)


@functools.cache
def _read_source(name: str) -> str:
    return (KERNEL_DIRECTORY / f"{name}.cl").read_text(encoding="utf-8")


@functools.cache
def _get_context(device: Any) -> Any:
    return cl.Context([device])


@functools.cache
def _build_program(device: Any, source: str) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # Some drivers always write a log.
        return cl.Program(_get_context(device), source).build(BUILD_OPTIONS)
