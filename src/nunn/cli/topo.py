"""nunn-topo: draw a network, or convert a model."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from nunn.cli import common
from nunn.core.network import check_topology
from nunn.errors import SettingsError, format_error
from nunn.files import check_writable, write_atomically

if TYPE_CHECKING:
    from nunn.core.model import Model

DIAGRAM_FORMATS = {".dot": "dot", ".gv": "dot", ".svg": "svg", ".png": "png", ".pdf": "pdf"}
MODEL_SUFFIXES = (".json", ".onnx")
SLOW_EDGE_COUNT = 50_000

EXAMPLES = """\b
Examples:
  nunn-topo --load model.json --save net.svg
  nunn-topo --topology 2,3,1 --save net.png
  nunn-topo --load xor.json --labels --input_names A,B --save xor.pdf
  nunn-topo --load old.net --save model.json"""


def _parse_topology(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[int, ...] | None:
    if text is None:
        return None
    if not re.fullmatch(r"\d{1,18}(\s*[-,x ]\s*\d{1,18})*", sizes := text.strip("[](){} ")):
        raise click.BadParameter(f"give layer sizes such as 784,300,10, not {text!r}")
    topology = tuple(map(int, re.findall(r"\d+", sizes)))
    try:
        check_topology(topology)
    except SettingsError as error:
        raise click.BadParameter(str(error)) from None
    return topology


@common.define_command("nunn-topo", epilog=EXAMPLES)
@click.option("-l", "--load", type=common.FILE, metavar="MODEL", help="A model file, or digits.")
@click.option(
    "--topology",
    metavar="SIZES",
    callback=_parse_topology,
    help="Layer sizes, the input's first, to draw without a model.",
)
@click.option(
    "-s",
    "--save",
    type=common.FILE,
    metavar="FILE",
    help="A diagram (.dot, .svg, .png, .pdf), or the converted model (.json, .onnx). "
    "Without it, DOT goes to stdout.",
)
@click.option("--full", is_flag=True, help="Draw every neuron and edge, even in large layers.")
@click.option("--labels", is_flag=True, help="Write each weight and bias of a small network.")
@click.option(
    "--input_names",
    metavar="NAMES",
    help="A name per input, such as x1,x2. By default, the model's column names.",
)
def main(
    load: Path | None,
    topology: tuple[int, ...] | None,
    save: Path | None,
    full: bool,
    labels: bool,
    input_names: str | None,
) -> None:
    """Draw a network, with edges coloured by its weights, or convert a model."""
    from nunn.formats.model_file import load_model

    if (load is None) == (topology is None):
        raise click.UsageError("give either --load MODEL or --topology SIZES")
    load = load and Path(common.resolve_model_path(str(load)))
    suffix = save.suffix.lower() if save else ".dot"
    if suffix not in (*DIAGRAM_FORMATS, *MODEL_SUFFIXES):
        suffixes = ", ".join((*DIAGRAM_FORMATS, *MODEL_SUFFIXES))
        raise click.UsageError(f"--save {save}: the name must end in one of {suffixes}")
    if suffix in MODEL_SUFFIXES and load is None:
        raise click.UsageError(f"--save {save} converts a model; give --load, not --topology")
    if labels and load is None:
        raise click.UsageError("--labels shows a model's weights; give --load, not --topology")
    if save:
        check_writable(save)

    if save and load and suffix in MODEL_SUFFIXES:
        _convert_model(load_model(load), save)
    else:
        source = load_model(load) if load else topology or ()
        names = [name.strip() for name in input_names.split(",")] if input_names else []
        _draw_diagram(
            source, save, DIAGRAM_FORMATS[suffix], full=full, labels=labels, input_names=names
        )


def _draw_diagram(
    source: "Model | tuple[int, ...]", save: Path | None, file_format: str, **options: Any
) -> None:
    from nunn.report.diagram import Diagram
    from nunn.report.graph import build_graph, render_graph

    try:
        graph = build_graph(Diagram(source, **options))
    except SettingsError as error:
        raise SettingsError(format_error(error, {name: f"--{name}" for name in options})) from None
    if file_format != "dot" and len(graph.body) > SLOW_EDGE_COUNT:
        click.echo("Drawing every edge, which takes a while...", err=True)
    content = render_graph(graph, file_format)
    if save:
        write_atomically(save, content)
        click.echo(f"Saved {save}")
    else:
        click.echo(content, nl=False)


def _convert_model(model: "Model", save: Path) -> None:
    from nunn.formats.model_file import save_model
    from nunn.formats.onnx import export_onnx

    if save.suffix.lower() == ".json":
        save_model(model, save)
        click.echo(f"Saved {save}")
        return
    write_atomically(save, export_onnx(model))
    preprocessor = model.preprocessor
    if all(column.kind == "number" for column in preprocessor.columns):
        inputs = f"Its input is N x {preprocessor.feature_count} float32 values"
        inputs += ", each a pixel / 255" * preprocessor.takes_pixels
    else:
        inputs = f"It has an N x 1 input for each of the {preprocessor.feature_count} columns"
    click.echo(f"Saved {save}. {inputs}.")
