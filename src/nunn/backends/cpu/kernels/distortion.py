"""`core.augmentation.distort_images`, in short passes, since one long one is bound by latency."""

from nunn.backends.cpu.kernels.formulas import draw_random_vector, load_key
from nunn.backends.cpu.kernels.ir import (
    FLOAT,
    I8,
    I32,
    WIDE_BYTES,
    WIDE_FLOATS,
    WIDE_INTS,
    Record,
    Value,
    function,
    loop,
    maximum,
    minimum,
    to_value,
)
from nunn.backends.cpu.kernels.memory import (
    copy_bytes,
    get_sample_index,
    loop_shard_rows,
    prefetch_sample,
)
from nunn.backends.cpu.kernels.vector_math import ROUNDING_OFFSET
from nunn.backends.cpu.target import LINE_FLOATS
from nunn.core.augmentation import FIELD_SIZE, KNOT_COUNT
from nunn.core.random import BYTE_SUM_MEAN, BYTE_SUM_STD

# The rows of `mask`, which have an item per output pixel.
X_FRACTIONS, Y_FRACTIONS, COLUMNS, CELLS = range(4)


def distort_images(op: Record, call: Record, work: Record) -> None:
    """out = the batch's distorted images, with the elastic key at a.

    b holds one image with a border of zeros, c its 2 x 2 cells, and `scratch` its elastic field.
    """
    height, width, padded = call.image_height, call.image_width, op.b
    for row in loop_shard_rows(op, work):
        position = work.position + row
        prefetch_sample(call, call.inputs, position + 1)
        image = call.inputs[get_sample_index(call, position)]
        for y in loop(height):
            copy_bytes(padded[y + 1] + 1, image + y * width, width)
        for index in loop(0, FIELD_SIZE, LINE_FLOATS):
            sums = draw_random_vector(load_key(op.a.address), position, index, sums_bytes=True)
            noise = sums.convert("sitofp", FLOAT) - BYTE_SUM_MEAN
            (op.scratch + 4 * index).store(noise * (call.elastic_std / BYTE_SUM_STD))
        # The last strip's extra lanes spill into the next row, so strips go from right to left.
        last_left = (call.output_width - 1) & -LINE_FLOATS
        for offset in loop(0, call.output_width, LINE_FLOATS):
            _locate_sources(op, call, call.affine + 24 * position, last_left - offset)
        # Pack each 2 x 2 cell into an int32, so that bilinear sampling gathers once per pixel.
        for index in loop(0, (height + 2) * padded.stride, LINE_FLOATS):
            corners = [padded[down] + index + right for down in (0, 1) for right in (0, 1)]
            cell, *others = (corner.load(WIDE_BYTES).convert("zext", I32) for corner in corners)
            for byte, pixels in enumerate(others, 1):
                cell |= pixels << 8 * byte
            (op.c.address + 4 * index).store(cell)
        _interpolate_cells(op, op.out[row], call.output_height * call.output_width)


@function
def _locate_sources(op: Record, call: Record, affine: Value, left: Value) -> None:
    """For a vertical strip of pixels, store the source cells' indices and the offsets in them."""

    def load_scalar(array: Value, index: Value | int) -> Value:
        return (array + 4 * index).load(FLOAT)

    x, knots = left.count_up().convert("sitofp", FLOAT), range(KNOT_COUNT)
    x_weights = [
        (call.x_upsampling + 4 * (KNOT_COUNT * left + LINE_FLOATS * knot)).load(WIDE_FLOATS)
        for knot in knots
    ]
    for axis, size in enumerate((call.image_width, call.image_height)):
        # The vertical weights sum to 1, so each row of knots can include the terms without y.
        origin = load_scalar(affine, 3 * axis) * x + load_scalar(affine, 3 * axis + 2) + 1
        knot_rows = [
            sum(
                (
                    load_scalar(op.scratch, (axis * KNOT_COUNT + row) * KNOT_COUNT + knot)
                    * x_weights[knot]
                    for knot in knots
                ),
                origin,
            )
            for row in knots
        ]
        y_factor, limit = load_scalar(affine, 3 * axis + 1), (size + 1).cast("sitofp", FLOAT)
        for y in loop(call.output_height):
            terms = (
                load_scalar(call.y_upsampling, y * KNOT_COUNT + knot) * knot_rows[knot]
                for knot in knots
            )
            source = minimum(
                maximum(sum(terms, (y_factor * y.cast("sitofp", FLOAT)).broadcast(LINE_FLOATS)), 0),
                limit,
            )
            offset, index = 4 * (y * call.output_width + left), source.convert("fptosi", I32)
            (op.mask[axis] + offset).store(source - index.convert("sitofp", FLOAT))
            if axis:
                index *= op.b.stride.cast("trunc", I32)
                index += (op.mask[COLUMNS] + offset).load(WIDE_INTS)
            (op.mask[CELLS if axis else COLUMNS] + offset).store(index)


@function
def _interpolate_cells(op: Record, out: Value, pixel_count: Value) -> None:
    cells, packed = op.mask[CELLS], op.c.address
    for first in loop(0, pixel_count, 8):
        for address in (cells + 4 * (first + lane) for lane in range(8)):
            address.store((packed + 4 * address.load_int32()).load(I32))
    for index in loop(0, pixel_count, LINE_FLOATS):
        cell = (cells + 4 * index).load(WIDE_INTS)
        dx, dy = (
            (op.mask[row] + 4 * index).load(WIDE_FLOATS) for row in (X_FRACTIONS, Y_FRACTIONS)
        )
        a, b, c, d = (((cell >> shift) & 255).convert("sitofp", FLOAT) for shift in (0, 8, 16, 24))
        upper, lower = a + dx * (b - a), c + dx * (d - c)
        pixels = (upper + dy * (lower - upper) + ROUNDING_OFFSET).convert("bitcast", I32)
        (out + index).store(pixels.convert("trunc", I8))
    for address in out + pixel_count, cells + 4 * pixel_count, cells + 4 * pixel_count + 16:
        address.store(to_value(0, WIDE_BYTES))  # Padding must stay 0, also as an index.
