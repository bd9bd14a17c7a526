"""The records that Python fills in and the kernels read.

A program is one training step, or one prediction. Its phases run in sequence, with a barrier after
each. A phase has parts, which run in parallel, and a part is a list of operations.
"""

import ctypes
import inspect
from enum import IntEnum, IntFlag, auto
from typing import Any

from nunn.backends.cpu.target import round_up
from nunn.core.activations import ACTIVATIONS
from nunn.core.losses import LOSSES
from nunn.core.tracing import Expression, create_variable


class Opcode(IntEnum):
    """The function of the same name in `kernels` documents each one's operands."""

    READ_ROWS = auto()
    READ_ONE_HOT = auto()
    WRITE_OUTPUTS = auto()
    ADD_MATRICES = auto()
    TRANSPOSE_MATRIX = auto()
    DISTORT_IMAGES = auto()
    MASK_ROWS = auto()
    MASK_COLUMNS = auto()
    MULTIPLY_MATRICES = auto()
    MULTIPLY_ROWS = auto()
    UPDATE_WITH_PRODUCT = auto()
    UPDATE_WITH_OUTER_PRODUCT = auto()
    APPLY_UPDATE = auto()
    APPLY_FORMULA = auto()
    DRAW_DROPOUT_MASKS = auto()
    LIST_GROUPS = auto()
    SUM_BACKGROUND_DELTAS = auto()
    MULTIPLY_GROUPS = auto()
    UPDATE_GROUPS = auto()
    ACCUMULATE_GROUPS = auto()
    FLUSH_LAZY_UPDATES = auto()
    BEGIN_BLOCK = auto()
    COMBINE_BLOCK_PRODUCTS = auto()
    RECORD_BLOCK_STEP = auto()
    SCALE_BLOCK_DELTAS = auto()
    UPDATE_BLOCK_GROUPS = auto()
    SUM_LOSSES = auto()
    SUM_RESIDUALS = auto()
    COUNT_CLASS_ERRORS = auto()
    COUNT_LABEL_ERRORS = auto()


class Schedule(IntEnum):
    """When an operation runs. At either end of a block, its batch is the whole block."""

    EVERY_STEP = 1
    BLOCK_START = 2
    BLOCK_END = 4
    EPOCH_END = 8


class Source(IntEnum):
    INPUTS = auto()
    TARGETS = auto()
    OPERAND = auto()


class Role(IntFlag):
    """What a thread does when it calls the kernels."""

    POST = 1  # Requests a run over the call's samples.
    WORK = 2  # Takes part in the latest request.
    LINGER = 4  # Then waits briefly for the next request.


# As a count: the rows of the current batch, or the rows of its block that precede it.
BATCH_ROWS, BLOCK_ROWS = -1, -2
DENSITY_SCALE = 256  # Densities are integers, in units of 1 / 256.
WORD_BITS = 64
ENTRY_BYTES, LIST_UNROLL_COUNT, BACKGROUND_ROW = 16, 4, -1  # See `kernels.groups`.
BLOCK_SIZE = 32  # The maximum number of samples in a block; see `kernels.blocks`.
COEFFICIENT_COUNT = round_up(BLOCK_SIZE + 2)
# Each part has a counter of claimed and one of completed phases, on separate cache lines.
PROGRESS_STRIDE, COMPLETED_OFFSET = 256, 128

LOSS_TERMS = tuple((cost, activation) for cost in LOSSES for activation in ACTIVATIONS)
FORMULAS = (
    ("multiply",),
    *((role, activation) for role in ("forward", "backward") for activation in ACTIVATIONS),
    *(
        (cost, activation)
        for cost, loss in LOSSES.items()
        for activation in loss.output_activations
    ),
)


def trace_formula(role: str, activation: str = "") -> Expression:
    """Return an entry of `FORMULAS`, as a function of the matrices z, a and b."""
    z, a, b = map(create_variable, "zab")
    result: Any
    if role == "multiply":
        result = a * b
    elif role in LOSSES:
        target = b * create_variable("target_scale") + create_variable("target_offset")
        # With the factor sample_weight / batch_size, every later sum over samples is a mean.
        result = LOSSES[role].delta(z, a, target, activation) * create_variable("sample_factor")
    else:
        functions = ACTIVATIONS[activation]
        result = functions.forward(z) if role == "forward" else functions.backward(z, a, b)
    return result


def _define_fields[Layout: type[ctypes.Structure]](layout: Layout) -> Layout:
    types: dict[Any, Any] = {int: ctypes.c_int64, float: ctypes.c_float}
    layout._fields_ = [
        (name, types.get(item) or item) for name, item in inspect.get_annotations(layout).items()
    ]
    return layout


@_define_fields
class Matrix(ctypes.Structure):
    address: int
    stride: int  # Bytes from row to row.
    step: int  # Bytes from column to column.


@_define_fields
class Operation(ctypes.Structure):
    opcode: int
    schedule: int
    variant: int  # The index of a formula, a loss or an optimizer, or a `Source`.
    row_count: int
    column_count: int
    first_column: int
    depth: int
    out: Matrix
    a: Matrix
    b: Matrix
    c: Matrix
    mask: Matrix  # Locates the non-zero elements of the left operand.
    density: int  # The address of that operand's density, if it may be sparse.
    max_density: int  # At this density and above, dense tiles are faster.
    tile_height: int
    tile_width: int
    tiled_width: int  # The vectors that whole tiles cover.
    depth_block: int
    dense_depth_block: int
    strip_height: int
    accumulates: int
    scratch: int
    plane_stride: int  # Bytes from a parameter to its first optimizer slot.
    is_bias: int
    has_background: int
    step_counts: int  # The address of a counter per group, if updates may be deferred.
    prefetched_plane_count: int
    prefetches_inputs: int
    shard_index: int  # Some operations process only one shard of the batch's rows.
    shard_count: int


@_define_fields
class Product(ctypes.Structure):
    """The operands of out = c + a · b, as the tile kernels take them."""

    depth: int
    out: Matrix
    a: Matrix
    b: Matrix
    c: Matrix
    mask: Matrix


@_define_fields
class Part(ctypes.Structure):
    begin: int  # The range of its operations.
    end: int
    chunk_size: int  # If not 0, the part takes its shard of the batch, this many rows at a time.


@_define_fields
class Work(ctypes.Structure):
    """The samples that an operation processes."""

    step: int
    step_count: int
    batch_size: int
    position: int  # Of the first sample, in the epoch.
    row_count: int
    block_row: int  # Of the first sample, in its block.
    is_first: int  # Whether this is the part's first chunk of the batch.


@_define_fields
class Call(ctypes.Structure):
    """What all operations share."""

    parts: int
    operations: int
    phase_count: int
    part_count: int
    fuses_steps: int  # Whether there is no barrier between one step and the next.
    block_step_count: int
    progress: int  # This and the next two are the addresses of atomic counters.
    request: int
    stop: int
    yield_function: int
    sample_count: int
    batch_size: int
    order: int  # The address of `EpochPlan.order`, or 0 for the rows' own order.
    inputs: Matrix
    targets: Matrix
    outputs: Matrix
    sample_weights: Matrix
    steps: Matrix
    momentum_table: int  # 0 if no update may be deferred in this epoch.
    momentum_table_size: int
    dropout_threshold: int
    image_height: int
    image_width: int
    output_height: int  # Of the distorted images.
    output_width: int
    affine: int
    x_upsampling: int
    y_upsampling: int
    elastic_std: float
    dropout_scale: float
    target_scale: float
    target_offset: float
