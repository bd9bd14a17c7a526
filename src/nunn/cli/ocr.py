"""nunn-ocr: read the numbers in images."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nunn.cli import common
from nunn.errors import NunnError

if TYPE_CHECKING:
    from PIL.Image import Image

    from nunn.ocr import Reading

# Control characters, line separators, and bytes that are no text in the file system's encoding.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

EXAMPLES = """\b
Examples:
  nunn-ocr seven.jpg
  nunn-ocr scans/ --digits 5
  nunn-ocr page.jpg --show read.png --boxes
  nunn-ocr --load model.json --json seven.jpg"""


@common.define_command("nunn-ocr", epilog=EXAMPLES)
@click.argument(
    "sources",
    nargs=-1,
    required=True,
    type=click.Path(readable=False),
    metavar="IMAGE_OR_DIRECTORY...",
)
@click.option(
    "-l", "--load", type=common.FILE, metavar="MODEL", help="Use this model, not the bundled one."
)
@click.option(
    "--digits",
    "digit_count",
    type=click.IntRange(1, 1000),
    metavar="N",
    help="Expect N digits in each image.",
)
@click.option("--json", "as_json", is_flag=True, help="Print each digit's box and outputs as JSON.")
@click.option("--show", type=common.FILE, metavar="FILE.png", help="Save the network's inputs.")
@click.option(
    "--boxes", is_flag=True, help="Make --show draw the boxes and predictions on the images."
)
def main(
    sources: tuple[str, ...],
    load: Path | None,
    digit_count: int | None,
    as_json: bool,
    show: Path | None,
    boxes: bool,
) -> None:
    """Read the numbers in each scan, photo or drawing.

    Prints a line per image: its path, the digits and the lowest confidence, between tabs. A mark
    that is no digit is read as ?, and an image with no ink as -.
    """
    if boxes and not show:
        raise click.UsageError("--boxes changes what --show saves; add --show FILE.png")
    if show and show.suffix.lower() != ".png":
        raise click.UsageError(f"--show {show}: the name must end in .png")
    common.limit_blas_threads()
    import cv2

    from nunn.cli.process_map import map_in_processes
    from nunn.data.pictures import open_image
    from nunn.formats.model_file import load_model
    from nunn.ocr import reading

    cv2.setNumThreads(1)  # OpenCV's thread pool does not survive a fork.
    if show:
        from nunn.ocr import sheets

        sheets.check_sheet_path(show)
    model = load_model(common.resolve_model_path(str(load))) if load else None
    if model:
        reading.check_reader_model(model, str(load))
    failed_paths, cells, records = [], [], []

    def report_error(path: str, error: Exception) -> None:
        failed_paths.append(path)
        cause = f"{error.strerror}; check the path" if isinstance(error, OSError) else error
        common.print_error(f"cannot read {_escape_text(path)}: {cause}")

    paths = [path for source in sources for path in _find_images(source, show, report_error)]

    def read_file(path: str) -> "tuple[Reading, list[Image]] | Exception":
        try:
            image = open_image(path)
            result = reading.read_number(image, model, digit_count=digit_count)
        except (NunnError, OSError) as error:
            return error
        if boxes:
            return result, [sheets.render_boxes(image, result, len(paths))]
        return result, sheets.render_inputs(result) if show else []

    for path, outcome in zip(paths, map_in_processes(read_file, paths), strict=True):
        if isinstance(outcome, Exception):
            report_error(path, outcome)
            continue
        result, image_cells = outcome
        cells += image_cells
        if as_json:
            records.append(_format_record(path, result))
        else:
            text = _escape_text(result.text or "-")
            click.echo(f"{_escape_text(path)}\t{text}\t{result.confidence:.4f}")
    if as_json:
        click.echo("[\n" + ",\n".join(records) + "\n]")
    if show and cells:
        sheets.save_sheet(cells, show)
    if failed_paths:
        raise click.exceptions.Exit(common.EXIT_FAILURE)


def _find_images(
    source: str, sheet_path: Path | None, report_error: Callable[[str, Exception], None]
) -> Iterator[str]:
    """Yield the file itself, or the images anywhere under a directory, apart from hidden ones."""
    from nunn.data.pictures import IMAGE_SUFFIXES
    from nunn.files import is_same_file

    if not os.path.isdir(source):  # noqa: PTH112 (Path("") would be the current directory.)
        yield source
        return
    image_paths = []
    for directory, subdirectories, names in os.walk(
        source, onerror=lambda error: report_error(error.filename, error)
    ):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        paths = (Path(directory, name) for name in names if not name.startswith("."))
        image_paths += [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    if sheet_path:
        image_paths = [path for path in image_paths if not is_same_file(path, sheet_path)]
    if not image_paths:
        report_error(
            source, NunnError("the directory has no images; pass one with PNG or JPEG files")
        )
    yield from map(str, sorted(image_paths))


def _format_record(path: str, result: "Reading") -> str:
    fields = ("prediction", "confidence", "box", "outputs")
    digits = [{name: getattr(item, name) for name in fields} for item in result.characters]
    record = {"path": path, "prediction": result.text, "confidence": result.confidence}
    outputs = digits[0]["outputs"] if len(digits) == 1 else None
    return json.dumps(record | {"outputs": outputs, "digits": digits})


def _escape_text(text: str) -> str:
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
