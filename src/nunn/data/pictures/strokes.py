"""Measures the connected strokes of an image, and selects those of one digit or of all writing."""

from typing import NamedTuple

import cv2
import numpy as np

from nunn.core.arrays import Array
from nunn.data.pictures.components import ConnectedComponents
from nunn.data.pictures.morphology import (
    dilate_image,
    estimate_stroke_width,
    get_border_pixels,
    get_bounding_box,
)

MIN_RELATIVE_CONTRAST = 0.25  # Of a stroke, as a fraction of the maximum contrast.
HYSTERESIS = 0.55  # The fraction of the noise threshold at which a stroke ends.
MAX_TEXTURE_CONTRAST = 0.15  # Many components this faint that reach the border are texture.
# Fractions of the digit's size. A long component may be further away than a dot.
MAX_TOUCHING_GAP, MAX_DOT_GAP, MAX_STROKE_GAP, MIN_STROKE_LENGTH = 0.05, 0.1, 0.45, 0.2
MIN_DIGIT_SIZE = 6  # Pixels.
MAX_FRAGMENT_GAP = 0.12
MIN_WRITING_CONTRAST = 0.33  # Relative to the most prominent stroke.
MIN_SHADOW_BRIGHTNESS = 0.42  # Relative to the lit paper.
MIN_GRAIN_DENSITY = 0.33  # The fraction of a stroke's surroundings that has ink.


class Strokes(ConnectedComponents):
    """The components of `ink` above `threshold`, with a score for being part of the writing."""

    def __init__(self, ink: Array, threshold: float) -> None:
        floor = MIN_RELATIVE_CONTRAST * ink.max()
        mask = ink > max(HYSTERESIS * threshold, floor)
        if threshold > floor:  # Follow a stroke into the noise.
            weak = ConnectedComponents(mask)
            strong_counts = np.bincount(weak.labels[ink > threshold] - 1, minlength=weak.count)
            mask = weak.create_mask(strong_counts > 0)
        super().__init__(mask)
        self.ink = ink
        rows, columns = np.divmod(np.flatnonzero(mask), mask.shape[1])
        indices, values = self.labels[rows, columns] - 1, ink[rows, columns]
        self._pixels, self._indices = (rows, columns), indices
        self.lengths = np.maximum(self.heights, self.widths)
        self.masses = np.bincount(indices, values**2)
        self.contrasts = np.bincount(indices, values**3) / self.masses
        # A box's edge or a neighbor's end stays near the border; a digit extends far inside.
        depths = np.zeros(self.count, np.intp)
        distances = [rows + 1, columns + 1, mask.shape[0] - rows, mask.shape[1] - columns]
        np.maximum.at(depths, indices, np.min(distances, axis=0))
        is_shallow = depths < 0.12 * min(ink.shape)
        self.in_margin = is_shallow & (self.touches_border | (self.lengths > 0.8 * min(ink.shape)))
        is_edge = self.in_margin & (depths < self.lengths / 4)
        self.scores = np.sqrt(self.masses * self.lengths) * self.contrasts
        self.scores *= np.where(is_edge, 0.03, np.where(self.touches_border, 0.3, 1))

    def average_surroundings(self, image: Array, window: int) -> Array:
        """Return the mean of `image` within a square of `window` pixels around each stroke."""
        values = cv2.blur(image, (window, window))[self._pixels]
        return np.bincount(self._indices, values) / np.bincount(self._indices)

    def sample_image(self, image: Array) -> Array:
        """Return the value of `image` at one pixel of each stroke."""
        values = np.empty(self.count, image.dtype)
        values[self._indices] = image[self._pixels]
        return values

    def select_digit(self) -> Array:
        """Select the stroke with the highest score, and transitively those near it."""
        starts, stops, lengths, seed = self.starts, self.stops, self.lengths, self.scores.argmax()
        selected = np.arange(self.count) == seed
        max_lengths = np.where(self.in_margin, 1, np.where(self.touches_border, 2, np.inf))
        while not selected.all():
            start, stop = starts[selected].min(axis=0), stops[selected].max(axis=0)
            size, fractions = (stop - start).max(), self.masses / self.masses[selected].sum()
            gaps = np.maximum(starts - stop, start - stops).max(axis=1) / size
            is_long = lengths > MIN_STROKE_LENGTH * size
            is_long &= self.contrasts > 0.5 * self.contrasts[seed]
            is_near = (gaps < MAX_DOT_GAP) & (~self.in_margin | is_long)
            is_near |= (
                (gaps < MAX_STROKE_GAP) & is_long & (~self.in_margin | self.touches_border[seed])
            )
            is_near &= fractions > 0.012
            is_near |= (gaps < MAX_TOUCHING_GAP) & (fractions > 0.005)
            is_near &= lengths < max_lengths * size
            if not (is_near & ~selected).any():
                break
            selected |= is_near
        return selected


class Digit(NamedTuple):
    """The most prominent group of strokes."""

    strokes: Strokes
    selected: Array  # A flag per stroke.
    ink: Array  # From 0 to 1, cropped.
    contrast: float  # The contrast that 1 represents.

    @property
    def is_speck(self) -> bool:
        mask = self.ink > 0.5
        size = max(mask[get_bounding_box(mask)].shape)
        return size < MIN_DIGIT_SIZE or estimate_stroke_width(mask) > 0.42 * size


def find_digit(ink: Array, threshold: float) -> Digit | None:
    digit = _find_strongest_digit(ink, threshold)
    if digit and (digit.is_speck or digit.contrast < 0.5 * ink.max()):
        # Black specks may hide pencil strokes: clip them to the remaining contrast, and retry.
        remainder = np.where(dilate_image(ink > 0.5 * ink.max(), 2, 2), 0, ink)
        fainter = _find_strongest_digit(np.minimum(ink, remainder.max()), 1.5 * threshold)
        size = max(*digit.ink.shape, MIN_DIGIT_SIZE) * (2 if digit.is_speck else 1)
        if fainter and max(fainter.ink.shape) > size:
            return fainter
    return digit


class StrokeRoles(NamedTuple):
    """Each array has a flag per stroke."""

    is_writing: Array  # It may be part of a character.
    is_dot: Array  # It is small and isolated: a speck or a decimal point.
    is_uncertain: Array  # It is faint, at the border, or on a darker background than the writing.
    height: float  # Of a typical character.


def assign_roles(digit: Digit, background: Array) -> StrokeRoles:
    strokes = digit.strokes
    if strokes.count == 1:
        return StrokeRoles(digit.selected, ~digit.selected, ~digit.selected, strokes.heights[0])
    seed = strokes.scores.argmax()
    contrasts = strokes.contrasts / strokes.contrasts[seed]
    # A desk differs from the paper in brightness, as a shadow does, but its grain is dense.
    window = int(strokes.heights[seed]) // 2 + 3
    brightness = strokes.average_surroundings(background, 1)
    density = strokes.average_surroundings(strokes.ink, window) / strokes.contrasts
    is_shaded = brightness < 0.8 * brightness[seed]
    is_grain = (contrasts < 0.9) & (density > MIN_GRAIN_DENSITY)
    is_grain |= brightness < MIN_SHADOW_BRIGHTNESS * np.quantile(background[::8, ::8], 0.8)
    is_ink = ~(is_shaded & is_grain) & (digit.selected | (contrasts > MIN_WRITING_CONTRAST))
    height = estimate_height(
        strokes.heights[is_ink], strokes.widths[is_ink], strokes.scores[is_ink]
    )

    # Next to a single digit, a stroke in the margin belongs to the adjacent box.
    is_tall = is_ink & (strokes.heights > 0.7 * height)
    is_number = np.count_nonzero(is_tall & ~strokes.in_margin) > 1 or height > 0.8 * len(background)
    is_ink &= ~strokes.in_margin | (is_number & (strokes.lengths < 1.25 * height)) | digit.selected
    is_ink &= strokes.masses > 0.003 * np.median(strokes.masses[is_tall])
    radius = round(MAX_FRAGMENT_GAP / 2 * height) + 1
    clusters = ConnectedComponents(dilate_image(strokes.create_mask(is_ink), radius, radius))
    extents = np.append(0, np.maximum(clusters.heights, clusters.widths)) - 2 * radius
    is_dot = extents[strokes.sample_image(clusters.labels)] < MIN_STROKE_LENGTH * height
    is_uncertain = is_shaded | strokes.touches_border | (contrasts < 0.7)
    return StrokeRoles(is_ink & ~is_dot, is_ink & is_dot, is_uncertain, height)


def estimate_height(heights: Array, widths: Array, weights: Array) -> float:
    """Return the weighted median of `heights`. Dashes and underlines hardly count."""
    order = np.argsort(heights)
    cumulative = np.cumsum((weights**2 * np.minimum(1, 1.5 * heights / widths) ** 3)[order])
    return float(heights[order][np.searchsorted(cumulative, 0.55 * cumulative[-1])])


def _find_strongest_digit(ink: Array, threshold: float) -> Digit | None:
    if ink.max() <= threshold:
        return None
    strokes = Strokes(ink, threshold)
    selected = strokes.select_digit()
    mask = strokes.create_mask(selected)
    values = np.sort(ink[mask])
    contrast = values[len(values) * 3 // 4]
    is_texture = contrast < MAX_TEXTURE_CONTRAST and strokes.count > 20
    if contrast < 1.5 * threshold or (is_texture and get_border_pixels(mask).any()):
        return None
    region = get_bounding_box(mask)
    return Digit(strokes, selected, np.minimum(ink[region] * mask[region] / contrast, 1), contrast)
