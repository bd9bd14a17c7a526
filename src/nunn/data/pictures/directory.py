"""Decodes the files of an image directory in parallel."""

import math
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

from nunn.backends.cpu_count import count_available_cpus
from nunn.core.arrays import Array
from nunn.core.dataset import Samples
from nunn.data.pictures import conversion
from nunn.data.pictures.decoding import DRAFT_SIZE, open_image
from nunn.errors import NunnError

PROBE_COUNT, PROBE_DRAFT_SIZE = 24, 400  # The images from which the conversion is chosen.
MIN_PHOTO_DRAFT_SIZE = 128
MAX_CHUNK_SIZE = 32  # Files per task.
MIN_THREADED_FILE_SIZE = 16_000  # Bytes. On smaller files, threads only contend for the GIL.


def read_images(
    paths: Sequence[Path],
    *,
    shape: tuple[int, ...] | None = None,
    image_mode: str | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> tuple[Samples, dict[Path, str]]:
    """Return a row for each readable file, in order, and the error of each other file.

    `shape` and `image_mode` are a model's; without `shape`, both are chosen from the images.
    `progress` receives the number of finished files and the total.
    """
    if shape is None:
        probes = list(_open_probes(paths))
        shape, image_mode = conversion.choose_conversion(probes) if probes else ((1, 1), None)
    image_shape, image_mode = conversion.get_image_shape(shape), image_mode or conversion.AUTO
    is_photo = image_mode in (conversion.GRAY, conversion.COLOR)
    draft_size = max(MIN_PHOTO_DRAFT_SIZE, 2 * max(shape)) if is_photo else DRAFT_SIZE

    def read_file(path: Path) -> Array | str:
        try:
            return conversion.convert_image(open_image(path, draft_size), image_shape, image_mode)
        except (NunnError, OSError) as error:
            return getattr(error, "strerror", None) or str(error)

    inputs, errors = np.empty((len(paths), math.prod(shape)), np.uint8), {}
    with closing(_map_in_threads(read_file, paths)) as results:
        for index, result in enumerate(results):
            if isinstance(result, str):
                errors[paths[index]] = f"{paths[index]}: {result}"
            else:
                inputs[index - len(errors)] = result.ravel()
            if progress:
                progress(index + 1, len(paths))
    return Samples(inputs[: len(paths) - len(errors)], None, shape, image_mode=image_mode), errors


def _open_probes(paths: Sequence[Path]) -> Iterator[Image.Image]:
    """Yield up to PROBE_COUNT readable images, spread evenly over `paths`."""
    for indices in np.array_split(np.arange(len(paths)), PROBE_COUNT):
        for index in indices.tolist():
            try:
                image = open_image(paths[index], PROBE_DRAFT_SIZE)
            except (NunnError, OSError):
                continue
            image.thumbnail(
                (2 * PROBE_DRAFT_SIZE, 2 * PROBE_DRAFT_SIZE), Image.Resampling.BOX, None
            )
            yield image
            break


def _get_file_size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:  # Reading the file reports the error.
        return 0


def _map_in_threads(
    function: Callable[[Path], Array | str], paths: Sequence[Path]
) -> Generator[Array | str, None, None]:
    probes = paths[:: len(paths) // PROBE_COUNT + 1]
    is_large = any(_get_file_size(path) >= MIN_THREADED_FILE_SIZE for path in probes)
    thread_count = count_available_cpus() if is_large else 1
    size = min(MAX_CHUNK_SIZE, len(paths) // (8 * thread_count) + 1)
    chunks = (paths[start : start + size] for start in range(0, len(paths), size))
    # `open_image` replaces the global warning filters, which threads may restore out of order.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(thread_count) as executor:
        for results in executor.map(lambda chunk: list(map(function, chunk)), chunks):
            yield from results
