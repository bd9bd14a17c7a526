"""The one path from raw values to network inputs. It is fitted once and saved in the model."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nunn.core import scaling
from nunn.core.arrays import Array, get_probe_slice
from nunn.core.column_fitting import fit_column
from nunn.core.columns import ColumnEncoder, TableEncoder, convert_columns, get_columns
from nunn.core.dataset import Samples, Table
from nunn.errors import NunnError

UNIT_SCALE_RMS = (0.03, 3)  # An array whose widest column is in this range needs no scaling.
MAX_ENCODED_VALUES = 10**8  # Wide encodings shrink so that a large table's stays near 400 MB.
MIN_COLUMN_WIDTH = 2
MIN_CATEGORY_WIDTH = 16


@dataclass(frozen=True)
class Preprocessor:
    """Model files store these fields by name."""

    input_shape: tuple[int, ...]  # Of one raw sample.
    input_scale: float = 1.0
    feature_names: tuple[str, ...] | None = None
    image_mode: str | None = None  # How to convert image files; see `Samples.image_mode`.
    columns: tuple[ColumnEncoder, ...] = ()  # For a table. Otherwise `input_scale` applies.
    clip_limit: float = 0.0  # The smooth bound on standardised values; 0 is none.

    @cached_property
    def table_encoder(self) -> TableEncoder:
        return TableEncoder(self.columns, self.clip_limit)

    @cached_property
    def feature_count(self) -> int:
        """The number of raw values in a sample."""
        return math.prod(self.input_shape)

    @cached_property
    def output_count(self) -> int:
        """The size of the network's input layer."""
        return self.table_encoder.output_count if self.columns else self.feature_count

    @cached_property
    def takes_pixels(self) -> bool:
        is_image = len(self.input_shape) > 1 or self.input_shape[0] >= scaling.MIN_PIXEL_COUNT
        return self.input_scale == scaling.PIXEL_SCALE and is_image

    def transform(
        self, inputs: Array | Table, feature_names: tuple[str, ...] | None = None
    ) -> Array:
        """Return C-contiguous uint8 pixels or float32 values. Each row is transformed alone."""
        inputs = self._select_features(inputs, feature_names)
        if self.columns:
            return self.table_encoder.transform(inputs, self.feature_names)
        rows = _convert_to_array(inputs, self.feature_names)
        if self.takes_pixels:
            return scaling.scale_pixel_rows(rows)
        return scaling.scale_rows(rows, self.input_scale)

    def transform_samples(self, samples: Samples) -> Array:
        """Like `transform`, for a data set, whose images all have the same pixel range."""
        if 1 < len(samples.shape) == len(self.input_shape) and samples.shape != self.input_shape:
            expected, found = (" x ".join(map(str, s)) for s in (self.input_shape, samples.shape))
            raise NunnError(
                f"the model takes {self.feature_count} inputs, as images of {expected}, but the "
                f"data has images of {found}; use a model made for this data"
            )
        if self.takes_pixels:
            inputs = self._select_features(samples.inputs, samples.feature_names)
            return scaling.scale_pixel_set(_convert_to_array(inputs, self.feature_names))
        return self.transform(samples.inputs, samples.feature_names)

    def check_pixel_range(self, samples: Samples) -> None:
        """Refuse files of plain pixels for a model that was trained on other image values."""
        is_other_image_model = len(self.input_shape) > 1 and not self.takes_pixels
        if (
            is_other_image_model
            and fit_preprocessor(samples).takes_pixels
            and samples.inputs.max() > 1
        ):
            raise NunnError(
                f"the model was trained on inputs times {self.input_scale:.3g}, but these images "
                "have pixels from 0 to 255; use data that is prepared as its training data was"
            )

    def _select_features(
        self, inputs: Array | Table, names: tuple[str, ...] | None
    ) -> Array | Table:
        """Match columns by name if both sides have names, and otherwise by position."""
        if names and self.feature_names and names != self.feature_names:
            indices = {name: index for index, name in enumerate(names)}
            if missing := [name for name in self.feature_names if name not in indices]:
                raise NunnError(
                    f"the data lacks {len(missing)} of the model's columns: "
                    f"{', '.join(map(repr, missing[:10]))}; add or rename them"
                )
            selected = [indices[name] for name in self.feature_names]
            if isinstance(inputs, Table):
                return Table(tuple(inputs.columns[index] for index in selected))
            return inputs[:, selected]
        if inputs.shape[1] != self.feature_count:
            raise NunnError(
                f"the model takes {self.feature_count} inputs, but the data has "
                f"{inputs.shape[1]} per sample; use a model made for this data"
            )
        return inputs


def fit_preprocessor(
    samples: Samples,
    input_scale: float | None = None,
    *,
    rows: Array | slice = slice(None),
    keeps_width: bool = False,
    bin_count: int = 0,
    clip_limit: float = 0,
) -> Preprocessor:
    """Fit to the training `rows`. An explicit `input_scale` is the only transformation.

    With `keeps_width`, each feature becomes exactly one network input.
    """
    names = samples.feature_names
    names = names if names and len(set(names)) == len(names) else None
    preprocessor = Preprocessor(samples.shape, 1.0, names, samples.image_mode)
    if input_scale or not samples.is_tabular:
        scale = input_scale or scaling.choose_scale(samples.inputs, len(samples.shape) > 1)
        is_pixels = scale == scaling.PIXEL_SCALE
        shape = scaling.infer_square_shape(samples.shape) if is_pixels else samples.shape
        return replace(preprocessor, input_shape=shape, input_scale=float(scale))
    if not isinstance(samples.inputs, Table) and _has_unit_scale(samples.inputs):
        return preprocessor
    max_width = max(MIN_COLUMN_WIDTH, MAX_ENCODED_VALUES // math.prod(samples.inputs.shape))
    encoders = []
    for index, column in enumerate(get_columns(samples.inputs)):
        width = max_width if isinstance(column, np.ndarray) else max(max_width, MIN_CATEGORY_WIDTH)
        name = names[index] if names else index + 1
        encoders.append(fit_column(column[rows], name, bin_count, 1 if keeps_width else width))
    return replace(preprocessor, columns=tuple(encoders), clip_limit=float(clip_limit))


def _has_unit_scale(rows: Array) -> bool:
    if scaling.has_missing_values(rows):
        return False
    scaling.get_finite_range(rows)
    probe = rows[get_probe_slice(len(rows), scaling.PROBE_ROW_COUNT)].astype(float)
    rms = np.sqrt(np.mean(probe**2, axis=0)).max()
    # Rare non-zero values, as in one-hot rows, have a small RMS but need no scaling.
    return bool(
        rms <= UNIT_SCALE_RMS[1] and (rms >= UNIT_SCALE_RMS[0] or np.abs(probe).max() >= 0.5)
    )


def _convert_to_array(inputs: Array | Table, names: tuple[str, ...] | None) -> Array:
    if not isinstance(inputs, Table):
        return inputs
    encoders = [ColumnEncoder("number")] * len(inputs.columns)
    return np.column_stack(convert_columns(inputs, encoders, names))
