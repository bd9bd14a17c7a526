import math
import re
import shutil
from itertools import combinations, product
from xml.etree import ElementTree

import numpy as np
import pytest

from nunn.core.preprocessing import Preprocessor
from nunn.core.tasks import Classification
from nunn.errors import SettingsError
from nunn.report.colors import NEGATIVE_COLOR, POSITIVE_COLOR
from nunn.report.diagram import Diagram
from nunn.report.figures import plot_network
from nunn.report.graph import build_graph, render_graph
from tests.small_models import create_small_model

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


def create_graph(source, full=False, **options):
    return build_graph(Diagram(source, full=full, **options))


def parse_edges(graph):
    found = re.findall(r'(\w+) -> (\w+) \[color="(#.{6})(..)" penwidth=(.*)\]', graph.source)
    return {
        (a, b): (color, int(opacity, 16), float(width)) for a, b, color, opacity, width in found
    }


def render_texts(graph):
    svg = ElementTree.fromstring(render_graph(graph, "svg"))
    return [text.text for text in svg.iterfind(".//{*}text")]


def test_edges_show_the_sign_and_size_of_their_own_weights():
    model = create_small_model((30, 20, 3))
    edges = parse_edges(create_graph(model))
    assert len(edges) == 10 * 10 + 10 * 3
    styles = []
    for (tail, head), (color, *style) in edges.items():
        if head.startswith("n1_"):
            weight = model.network.layers[0].weights[int(head[3:]), int(tail[3:])]
            assert color == (NEGATIVE_COLOR if weight < 0 else POSITIVE_COLOR)
            styles.append((abs(weight), style))
    by_size = [style for _, style in sorted(styles)]
    assert by_size == sorted(by_size)
    assert by_size[0] < by_size[-1]


def test_weights_of_zero_are_still_drawn():
    model = create_small_model((2, 2))
    model.network.layers[0].weights[:] = 0
    edges = parse_edges(create_graph(model)).values()
    assert [opacity > 0 for _, opacity, _ in edges] == [True] * 4


@pytest.mark.parametrize("full", [False, True])
def test_no_two_nodes_share_a_position(full):
    positions = re.findall(r'pos="(.*?)"', create_graph((784, 13, 12, 1), full).source)
    assert len(set(positions)) == len(positions)


def test_full_draws_every_edge():
    source = create_graph(create_small_model((784, 300, 10)), full=True).source
    assert source.count("->") == 238_200
    assert "⋮" not in source


def test_full_is_refused_past_its_limit_but_a_compact_diagram_is_not():
    with pytest.raises(SettingsError, match="omit `full`"):
        create_graph((5000, 5000), full=True)
    assert create_graph((5000, 5000)).source.count("->") == 100


@needs_dot
def test_layers_are_labelled_with_their_true_size_and_activation():
    model = create_small_model(
        (784, 300, 10), {"activation": "relu"}, preprocessor=Preprocessor((28, 28))
    )
    texts = render_texts(create_graph(model))
    assert {"784 (28 × 28)", "300 · relu", "10 · sigmoid", "0", "299"} <= set(texts)
    assert texts.count("⋮") == 2


@pytest.mark.parametrize("shape", [(28, 28), (6, 9), (8, 8, 3)])
def test_an_images_inputs_are_drawn_from_its_center(shape):
    model = create_small_model((math.prod(shape), 3), preprocessor=Preprocessor(shape))
    neurons = Diagram(model).columns[0].neurons
    assert len(set(neurons)) == 10
    for indices, size in zip(np.unravel_index(neurons, shape), shape[:2], strict=False):
        assert size / 5 <= indices.min() <= indices.max() <= 4 * size / 5


@needs_dot
def test_class_names_stay_text():
    names = ("<b>x</b>", '"]; a -> b [', r"\N &amp; \l", "ends in \\", '\\"', "é")
    texts = render_texts(
        create_graph(create_small_model((2, 7), task=Classification((*names, "two\nlines\0!"))))
    )
    assert {*names, "two lines !"} <= set(texts)


@pytest.mark.parametrize("topology", [(2, 2, 1), (4, 8, 3), (6, 6), (1, 12, 1)])
def test_labels_lie_on_their_own_edges_and_do_not_overlap(topology):
    model = create_small_model(topology)
    diagram = Diagram(model, labels=True)
    labels = [text for text in diagram.texts if text.is_opaque]
    remaining = iter(labels)
    for index, layer in enumerate(model.network.layers):
        left, right = diagram.columns[index : index + 2]
        assert [node.label for node in right.nodes] == [
            f"{b:+.2f}".replace("-", "−") for b in layer.biases
        ]
        for (i, tail), (j, head) in product(enumerate(left.nodes), enumerate(right.nodes)):
            label, weight = next(remaining), layer.weights[j, i]
            assert float(label.text.replace("−", "-")) == pytest.approx(weight, abs=0.0051)
            fraction = (label.x - tail.x) / (head.x - tail.x)
            assert label.y == pytest.approx(tail.y + fraction * (head.y - tail.y))
    for a, b in combinations(labels, 2):
        assert abs(a.x - b.x) > (a.width + b.width) / 2 or abs(a.y - b.y) > a.font_size


@needs_dot
def test_graphviz_and_the_notebook_figure_show_the_same_text():
    model = create_small_model((2, 2, 1), preprocessor=Preprocessor((2,), 1.0, ("A & B", "<c>")))
    figure = ElementTree.fromstring(plot_network(model, labels=True).svg)
    texts = render_texts(create_graph(model, labels=True))
    assert sorted(texts) == sorted(text.text for text in figure.iterfind(".//{*}text"))
    assert {"A & B", "<c>", "— orange is positive"} <= set(texts)
