"""Simulated photos of writing on paper."""

import io

import numpy as np
from PIL import Image, ImageFilter

DEGRADATIONS = ("shadow", "specks", "ruled", "squared", "desk", "pale", "dim")
INK_COLORS = (20, 20, 25), (25, 40, 150), (190, 30, 40), (20, 110, 60)


def simulate_photo(ink, rng, degradations=(), size=(800, 600), extent=(0.25, 0.7)):
    """A JPEG of `ink` (an image, white where the pen was) on shaded paper, with noise and blur.

    `extent` is the range of the fraction of the photo that `ink` spans.
    """
    width, height = size
    y, x = np.ogrid[:height, :width]
    x, y = (x / height).astype(np.float32), (y / height).astype(np.float32)

    def project_onto(angle):
        return (x - width / height / 2) * np.float32(np.cos(angle)) + (y - 0.5) * np.float32(
            np.sin(angle)
        )

    def blend_color(coverage, color):
        page[:] *= 1 - coverage[..., None] * (1 - np.array(color, np.float32) / 255)

    page = np.ones((height, width, 3), np.float32) * np.float32([1, 0.98, 0.93])
    tilt = rng.normal(0, 0.05)
    if "ruled" in degradations or "squared" in degradations:
        spacing, half_width = rng.uniform(0.07, 0.2), rng.uniform(0.001, 0.003)
        color = 255 - np.array([150, 120, 70]) * rng.uniform(0.4, 1.3)
        for rotation in (np.pi / 2, 0)[: 1 + ("squared" in degradations)]:
            position = project_onto(tilt + rotation)
            perspective = 1 + 0.05 * project_onto(tilt + rotation + 1)
            position = position * perspective + rng.random()
            distance = np.abs(position % spacing - spacing / 2)
            blend_color(((half_width - distance) * height + 0.5).clip(0, 1), color)

    scale = min(width / ink.width, height / ink.height) * rng.uniform(*extent)
    ink = ink.resize((int(ink.width * scale), int(ink.height * scale)), Image.Resampling.BICUBIC)
    coverage = Image.new("L", size)
    coverage.paste(ink, tuple(map(int, (np.array(size) - ink.size) * rng.uniform(0.25, 0.75, 2))))
    color = (150, 150, 150) if "pale" in degradations else INK_COLORS[rng.integers(len(INK_COLORS))]
    blend_color(np.asarray(coverage, np.float32) / 255, color)

    if "specks" in degradations:
        for speck_x, speck_y in rng.random((6, 2)):
            speck = np.hypot(x - speck_x * width / height, y - speck_y) < rng.uniform(0.002, 0.007)
            blend_color(speck, (30, 30, 30))
    if "desk" in degradations:
        is_desk = np.abs(project_onto(tilt)) > rng.uniform(0.45, 0.6)
        is_desk |= project_onto(tilt + np.pi / 2) > rng.uniform(0.42, 0.48)
        grain = 0.85 + 0.15 * np.sin(150 * project_onto(0.3) + 3 * np.sin(9 * y))
        page[is_desk] = grain[is_desk, None] * np.array([0.45, 0.3, 0.2]) * rng.uniform(0.3, 1.3)

    light = 170 + 60 * project_onto(rng.uniform(0, 2 * np.pi))
    if "shadow" in degradations:
        depth = rng.uniform(0.12, 0.5) - np.abs(
            project_onto(rng.uniform(0, 7)) - rng.uniform(0, 0.5)
        )
        light = light * (1 - rng.uniform(0.3, 0.55) * (depth / rng.uniform(0.005, 0.1)).clip(0, 1))
    if "dim" in degradations:
        light = light * 0.35
    gray = (page * light[..., None]).clip(0, 255).astype(np.uint8)
    blurred = Image.fromarray(gray).filter(ImageFilter.BoxBlur(height / 800))
    noise = rng.standard_normal((height, width, 1), np.float32) * rng.uniform(2, 7)
    file = io.BytesIO()
    Image.fromarray((np.asarray(blurred) + noise).clip(0, 255).astype(np.uint8)).save(file, "JPEG")
    return io.BytesIO(file.getvalue())


def extract_coverage(scan):
    """A scan of dark ink on white, as `simulate_photo` takes it."""
    darkness = 255 - np.asarray(scan.convert("L"), np.float32)
    darkness = (darkness - np.median(darkness) - 8).clip(min=0)
    return Image.fromarray((darkness * (330 / darkness.max())).clip(max=255).astype(np.uint8))
