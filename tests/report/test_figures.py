import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from nunn.core.dataset import Samples, Table, TextColumn
from nunn.core.preprocessing import fit_preprocessor
from nunn.errors import NunnError
from nunn.report import figures
from nunn.report.colors import SIGN_LEGEND
from nunn.report.names import get_input_names
from tests.report.test_run import RESULTS, create_image_model
from tests.small_models import create_small_model

POINTS = np.random.default_rng(0).uniform(-1, 1, (50, 2))
SAMPLES = Samples(POINTS, (POINTS[:, 1] > 0).astype(int), (2,))


def test_every_figure_is_a_standalone_svg_document(tmp_path):
    model = create_small_model((2, 3, 2))
    for figure in (
        figures.plot_history(RESULTS),
        figures.plot_confusion_matrix(model, SAMPLES),
        figures.plot_weights(model),
        figures.plot_weights(create_image_model((12, 60, 2), (2, 2, 3))),
        figures.plot_decision_boundary(model, SAMPLES),
        figures.plot_network(model),
        figures.plot_network((784, 300, 10)),
    ):
        figure.save(tmp_path / "figure.svg")
        assert ElementTree.parse(tmp_path / "figure.svg").getroot().tag.endswith("}svg")


def test_weight_figures_have_the_sign_legend_and_its_colors():
    model = create_small_model((2, 2))
    model.network.layers[0].weights[:] = [[1, -2], [3, 4]]
    svg = figures.plot_weights(model).svg
    assert 'class="negative"><title>-2<' in svg
    assert SIGN_LEGEND in svg
    assert SIGN_LEGEND in figures.plot_weights(create_image_model((4, 2), (2, 2))).svg


def test_the_decision_boundary_has_the_second_feature_upwards():
    model = create_small_model((2, 2))
    model.network.layers[0].weights[:] = [[0, -1], [0, 1]]
    model.network.layers[0].biases[:] = 0
    content = re.search('base64,(.*?)"', figures.plot_decision_boundary(model, SAMPLES).svg)[1]
    classes = np.array(Image.open(io.BytesIO(base64.b64decode(content))))
    assert (classes[:150] == 1).all()
    assert (classes[-150:] == 0).all()


def test_a_decision_boundary_needs_two_features():
    with pytest.raises(NunnError, match="two numeric features"):
        figures.plot_decision_boundary(create_small_model((3, 2)), SAMPLES)


def test_input_names_follow_the_encoders_outputs():
    numbers = np.r_[np.nan, np.arange(199.0)]
    dates = np.datetime64("2020-01-01", "s") + np.arange(200) * np.timedelta64(5, "D")
    colors = TextColumn(np.arange(200, dtype=np.int32) % 3, ("red", "green", "blue"))
    samples = Samples(Table((numbers, dates, colors)), None, (3,), feature_names=("n", "d", "c"))
    preprocessor = fit_preprocessor(samples, bin_count=2)
    names, inputs = get_input_names(preprocessor), preprocessor.transform_samples(samples)
    assert len(set(names)) == inputs.shape[1]
    assert inputs[:3, names.index("c = green")].tolist() == [0, 1, 0]
    assert inputs[:3, names.index("n (missing)")].tolist() == [1, 0, 0]
