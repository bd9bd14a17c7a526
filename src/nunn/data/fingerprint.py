"""A digest of raw samples, with which a model recognises the data that it was trained on."""

import numpy as np
from zlib_ng import zlib_ng

from nunn.core.arrays import Array
from nunn.core.dataset import Samples, Table, TextColumn


def compute_fingerprint(samples: Samples) -> str:
    """Return a digest of the inputs and labels. It detects changes; it is not cryptographic."""
    inputs = samples.inputs
    columns = [*(inputs.columns if isinstance(inputs, Table) else [inputs]), samples.labels]
    checksum = 0
    for column in columns:
        if isinstance(column, TextColumn):
            checksum = _update_checksum(np.array(column.categories, str), checksum)
            column = column.codes
        if column is not None:
            checksum = _update_checksum(column, checksum)
    return f"{'x'.join(map(str, inputs.shape))}:{checksum:08x}"


def _update_checksum(array: Array, checksum: int) -> int:
    array = array.astype(str) if array.dtype.kind in "OT" else array  # Those hold pointers.
    if array.dtype.kind == "U":  # The dtype's width is not part of the data.
        array = array.astype(f"U{np.strings.str_len(array).max(initial=1)}")
    return zlib_ng.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, checksum)
