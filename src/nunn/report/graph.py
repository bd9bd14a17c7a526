"""A diagram as a Graphviz graph. Every node has a fixed position, so Graphviz only renders."""

import sys
from functools import cache

import graphviz

from nunn.errors import NunnError
from nunn.report.colors import TEXT_COLOR
from nunn.report.diagram import HEIGHT, Column, Diagram, Text

POINTS_PER_INCH, PNG_DPI = 72, 160
FONT, BOLD_FONT = "Helvetica,Arial,sans-serif", "Helvetica-Bold"
LINE_ENDS = {"start": r"\l", "middle": "", "end": r"\r"}
INSTALL_COMMANDS = {"darwin": "brew install graphviz", "win32": "winget install graphviz"}


def build_graph(diagram: Diagram) -> graphviz.Digraph:
    graph, zoom = graphviz.Digraph("network", engine="neato"), diagram.zoom
    # "nop" takes the positions as they are, whichever Graphviz program opens the file.
    graph.graph_attr.update(layout="nop", outputorder="edgesfirst", pad=f"{0.25 * zoom:.2f}")
    graph.node_attr.update(fontname=FONT, fontcolor=TEXT_COLOR, color=TEXT_COLOR, fixedsize="true")
    graph.edge_attr.update(dir="none", headclip="false", tailclip="false")
    if zoom > 1:
        size = max(diagram.columns[-1].nodes[0].x / zoom, HEIGHT)
        graph.graph_attr["size"] = f"{size / POINTS_PER_INCH:.1f}"
    for index, column in enumerate(diagram.columns):
        _add_column(graph, f"layer{index}", column, zoom)
    format_style = cache(lambda style: f'[color="{style.color}" penwidth={style.width}]')
    # Appending to the body is many times faster than `graph.edge`.
    graph.body += [
        f"\t{tail.name} -> {head.name} {format_style(style)}\n"
        for (tail, head), style in diagram.iterate_edges()
    ]
    for index, text in enumerate(diagram.texts):
        _add_text(graph, f"text{index}", text)
    return graph


def render_graph(graph: graphviz.Digraph, file_format: str) -> bytes:
    """Return a "dot", "svg", "png" or "pdf" file. All but the first need Graphviz."""
    if file_format == "dot":
        return str(graph.source).encode()
    if file_format == "png":
        graph = graph.copy()
        graph.graph_attr["dpi"] = str(PNG_DPI)
    install = INSTALL_COMMANDS.get(sys.platform, "sudo apt install graphviz")
    try:
        return bytes(graphviz.pipe(graph.engine, file_format, graph.source.encode(), quiet=True))
    except graphviz.ExecutableNotFound:
        missing = "dot, which is not on the PATH"
    except graphviz.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace").strip()[:200] or f"status {error.returncode}"
        if "layout engine support" not in cause and "Layout type" not in cause:
            raise NunnError(
                f"Graphviz could not draw the {file_format.upper()} ({cause}); "
                "save to another format"
            ) from None
        missing = "neato layout plugin"
        install = INSTALL_COMMANDS.get(sys.platform, "sudo apt install libgvplugin-neato-layout8")
    raise NunnError(
        f"{file_format.upper()} needs Graphviz's {missing}; "
        f"install it ({install}), or save to a .dot file"
    )


def _add_column(graph: graphviz.Digraph, name: str, column: Column, zoom: float) -> None:
    with graph.subgraph(name=name) as layer:
        layer.node_attr.update(
            shape="circle",
            style="filled",
            fillcolor=column.fill_color,
            width=f"{column.diameter / POINTS_PER_INCH:.3f}",
            penwidth=f"{max(min(column.diameter, 45 * zoom) / 26, 0.5 * zoom):.2f}",
            fontsize=f"{column.font_size:.1f}",
        )
        for node in column.nodes:
            layer.node(node.name, node.label, pos=f"{node.x:.1f},{node.y:.1f}")


def _add_text(graph: graphviz.Digraph, name: str, text: Text) -> None:
    escaped = text.text.replace("\\", "\\\\").replace("&", "&amp;")
    graph.node(
        name,
        graphviz.nohtml(escaped + LINE_ENDS[text.anchor]),
        pos=f"{text.x:.1f},{text.y:.1f}",
        shape="none",
        margin="0",
        width=f"{text.width / POINTS_PER_INCH:.3f}",
        height=f"{1.15 * text.font_size / POINTS_PER_INCH:.3f}",
        fontname=BOLD_FONT if text.is_bold else None,
        fontsize=f"{text.font_size:.0f}",
        fontcolor=text.color,
        **({"style": "filled", "fillcolor": "white"} if text.is_opaque else {}),
    )
