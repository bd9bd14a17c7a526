"""Builds a program from operations on NumPy views."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from nunn.backends.cpu import tiling
from nunn.backends.cpu.arena import Arena, get_address
from nunn.backends.cpu.program import (
    BATCH_ROWS,
    DENSITY_SCALE,
    FORMULAS,
    WORD_BITS,
    Matrix,
    Opcode,
    Operation,
    Part,
    Schedule,
)
from nunn.backends.cpu.target import GROUP_SIZE, count_vectors, round_up
from nunn.core.arrays import Array

_MATRIX_FIELDS = frozenset(field[0] for field in Operation._fields_ if field[1] is Matrix)
_FORMULA_INDICES = {name: index for index, name in enumerate(FORMULAS)}


class NonzeroMask(NamedTuple):
    by_row: Array  # [row, word]
    by_column: Array | None  # [word, column]
    density: Array  # Of the current batch.


class Operand(NamedTuple):
    """The left operand of a product, with a row per sample."""

    matrix: Array
    mask: NonzeroMask | None = None


def describe_matrix(array: Array, step: int | None = None) -> Matrix:
    """A one-dimensional array stands for a row that repeats."""
    strides = array.strides
    return Matrix(
        get_address(array),
        strides[0] if len(strides) > 1 else 0,
        strides[-1] if step is None else step,
    )


def describe_rows(array: Array) -> Matrix:
    """For a C-contiguous array, whose `strides` are arbitrary where its shape is 1."""
    size = array.itemsize
    return Matrix(get_address(array), size * array.shape[1] if array.ndim > 1 else size, size)


class ProgramBuilder:
    def __init__(self, part_count: int, chunk_size: int = 0) -> None:
        self.arena, self.part_count = Arena(), part_count
        self.part_index = 0  # The part that `emit` appends to.
        self._phases: list[tuple[int, list[list[Operation]]]] = []
        self._zeros = np.empty(0, np.float32)
        self._scratch = [self._zeros] * part_count
        self.one = self.arena.allocate(1)
        self.one.fill(1)
        self.begin_phase(chunk_size)

    def begin_phase(self, chunk_size: int = 0) -> None:
        self._phases.append((chunk_size, [[] for _ in range(self.part_count)]))

    def build_tables(self) -> tuple[ctypes.Array[Part], ctypes.Array[Operation]]:
        operations: list[Operation] = []
        parts = []
        for chunk_size, operation_lists in self._phases:
            for items in operation_lists:
                parts.append(Part(len(operations), len(operations) + len(items), chunk_size))
                operations += items
        return (Part * len(parts))(*parts), (Operation * len(operations))(*operations)

    def get_zeros(self, count: int) -> Array:
        if count > len(self._zeros):
            self._zeros = self.arena.allocate(round_up(count, 256))
        return self._zeros

    def get_scratch(self, count: int) -> Array:
        """Return a buffer that the operations of the current part share."""
        if count > len(self._scratch[self.part_index]):
            self._scratch[self.part_index] = self.arena.allocate(round_up(count, 1024))
        return self._scratch[self.part_index]

    def emit(self, opcode: Opcode, schedule: Schedule = Schedule.EVERY_STEP, **fields: Any) -> None:
        """Append an operation. An array stands for a `Matrix` or an address; None for 0."""
        operation = Operation(opcode, schedule)
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                value = describe_matrix(value) if name in _MATRIX_FIELDS else get_address(value)
            if value is not None:
                setattr(operation, name, value)
        self._phases[-1][1][self.part_index].append(operation)

    def apply_formula(self, name: tuple[str, ...], out: Array, **operands: Array) -> None:
        """The operands z, a and b default to out."""
        default = describe_matrix(out)
        z, a, b = (operands.get(key, default) for key in "zab")
        variant = _FORMULA_INDICES[name]
        self.emit(
            Opcode.APPLY_FORMULA,
            variant=variant,
            column_count=out.shape[1],
            out=default,
            a=a,
            b=b,
            c=z,
        )

    def add_matrices(
        self,
        out: Array,
        terms: Array,
        row_count: int = BATCH_ROWS,
        out_offset: int = 0,
        terms_offset: int = 0,
    ) -> None:
        """The offsets, in bytes, apply on odd steps."""
        self.emit(
            Opcode.ADD_MATRICES,
            row_count=row_count,
            column_count=out.shape[-1],
            depth=len(terms),
            out=describe_matrix(out, out_offset),
            a=describe_matrix(terms[0], terms_offset),
            plane_stride=terms.strides[0],
        )

    def mask_nonzeros(self, matrix: Array, is_transposed: bool = False) -> Operand:
        """With `is_transposed`, the operand can also be used in `multiply_transposed`."""
        row_count, column_count = matrix.shape
        by_row = self.arena.allocate(row_count, -(-column_count // WORD_BITS), dtype=np.int64)
        density = self.arena.allocate(1, dtype=np.int64)
        self.emit(
            Opcode.MASK_ROWS, column_count=column_count, out=by_row, a=matrix, density=density
        )
        by_column = self.mask_columns(matrix) if is_transposed else None
        return Operand(matrix, NonzeroMask(by_row, by_column, density))

    def mask_columns(
        self,
        matrix: Array,
        background: Array | None = None,
        schedule: Schedule = Schedule.EVERY_STEP,
    ) -> Array:
        """Return the mask, by word and column, of the elements that differ from `background`."""
        row_count, column_count = matrix.shape
        width = round_up(column_count + GROUP_SIZE, WORD_BITS)
        mask = self.arena.allocate(-(-row_count // WORD_BITS), width, dtype=np.int64)
        c = self.get_zeros(width) if background is None else background
        self.emit(Opcode.MASK_COLUMNS, schedule, column_count=column_count, out=mask, a=matrix, c=c)
        return mask

    def multiply(self, out: Array, a: Operand, depth: range, b: Array, c: Array | None) -> None:
        """out = c + a[:, depth] · b, where c is a matrix, a row or absent."""
        self.emit(
            Opcode.MULTIPLY_MATRICES,
            row_count=BATCH_ROWS,
            depth=len(depth),
            dense_depth_block=len(depth),
            a=a.matrix[:, depth.start :],
            b=b,
            c=self.get_zeros(out.shape[1]) if c is None else c,
            mask=a.mask and describe_matrix(a.mask.by_row.view(np.uint8)[:, depth.start // 8 :], 8),
            **self._describe_tiles(a, out),
        )

    def multiply_rows(self, out: Array, a: Array, b: Array, c: Array | None) -> None:
        """out = c + a · bᵀ."""
        c = self.get_zeros(out.shape[1]) if c is None else c
        self.emit(
            Opcode.MULTIPLY_ROWS,
            column_count=out.shape[1],
            depth=a.shape[1],
            out=out,
            a=a,
            b=b,
            c=c,
        )

    def multiply_transposed(
        self, opcode: Opcode, out: Array, a: Operand, b: Array, **fields: Any
    ) -> None:
        """Compute aᵀ · b, a sum over the samples, for the parameters or the gradient in out."""
        by_column = a.mask and a.mask.by_column
        self.emit(
            opcode,
            row_count=a.matrix.shape[1],
            depth=BATCH_ROWS,
            dense_depth_block=tiling.GRADIENT_DEPTH_BLOCK,
            a=a.matrix.T,
            b=b,
            c=self.get_zeros(out.shape[1]),
            mask=None if by_column is None else by_column.T,
            **self._describe_tiles(a, out),
            **fields,
        )

    def _describe_tiles(self, a: Operand, out: Array) -> dict[str, Any]:
        height, width = tiling.choose_dense_tile(*out.shape)
        fields = {
            "out": out,
            "column_count": out.shape[1],
            "tile_height": height,
            "tile_width": width,
            "tiled_width": count_vectors(out.shape[1]) // width * width,
        }
        if a.mask:
            fields["density"] = a.mask.density
            fields["max_density"] = int(DENSITY_SCALE * tiling.get_max_sparse_density(*out.shape))
            fields["depth_block"] = tiling.choose_depth_block(out.shape[1])
        return fields
