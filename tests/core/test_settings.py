import numpy as np
import pytest

from nunn.core.presets import PRESETS
from nunn.core.settings import OPTIONS, resolve_settings
from nunn.errors import SettingsError


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"learning_rate": -0.1}, "learning_rate"),
        ({"learning_rate": "0.1"}, "learning_rate"),
        ({"momentum": 1}, "momentum"),
        ({"epochs": 2.5}, "epochs"),
        ({"epochs": True}, "epochs"),
        ({"hidden_layers": [0]}, "neurons"),
        ({"hidden_layers": [10**9]}, "neurons"),
        ({"hidden_layers": [20_000, 20_000]}, "weights"),
        ({"activation": "softmax"}, "activation"),
        ({"online": True, "batch": 2}, "online"),
        ({"preset": "quick"}, "preset"),
        ({"epoch": 3}, "did you mean epochs"),
    ],
)
def test_a_bad_setting_is_named(overrides, expected):
    with pytest.raises(SettingsError, match=expected):
        resolve_settings(overrides)


def test_dependent_defaults():
    assert resolve_settings({"optimizer": "adam"}).learning_rate == 0.001
    assert resolve_settings({"online": True}).batch == 1
    assert resolve_settings({"online": True, "preset": "fast"}).batch == 1
    assert resolve_settings({"online": False}, resolve_settings({"online": True})).batch == 100
    assert len({resolve_settings({}).seed for _ in range(5)}) > 1


@pytest.mark.parametrize("preset", PRESETS)
def test_explicit_options_beat_a_preset_which_beats_a_model(preset):
    earlier = resolve_settings({"epochs": 7, "batch": 3, "momentum": 0.25, "threads": 1})
    settings = resolve_settings({"preset": preset, "epochs": 2}, earlier)
    assert (settings.epochs, settings.batch) == (2, PRESETS[preset]["batch"])
    assert (settings.momentum, settings.keep, settings.threads) == (0.25, "last", 0)


def test_numpy_values_become_plain_ones():
    settings = resolve_settings({"hidden_layers": np.array([3, 4]), "dropout": np.float32(0.5)})
    assert [type(value) for value in (*settings.hidden_layers, settings.dropout)] == [
        int,
        int,
        float,
    ]


@pytest.mark.parametrize("text", ["64,32", " 64 32 ", "64-32", "64–32", "64 x 32", "64, 32,"])
def test_layer_sizes_parse_with_any_separator(text):
    assert OPTIONS["hidden_layers"].parse(text) == (64, 32)


@pytest.mark.parametrize("text", ["1,024", "1 024", "2,500", "10,000", "512, 1,024"])
def test_a_thousands_separator_in_layer_sizes_is_refused(text):
    with pytest.raises(SettingsError, match="ambiguous"):
        OPTIONS["hidden_layers"].parse(text)


def test_every_setting_survives_formatting_and_parsing():
    for name, value in vars(resolve_settings({"preset": "fast", "validation": 0.25})).items():
        assert OPTIONS[name].parse(OPTIONS[name].format(value)) == value


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"optimizer": "sgd"}, {"learning_rate": 0.025}),
        ({"optimizer": "adam"}, {"learning_rate": PRESETS["fast"]["learning_rate"]}),
        ({"online": True}, {"batch": 1}),
        ({"validation": 100, "patience": 3}, {"keep": "best"}),
        ({"validation": 100, "patience": 3, "keep": "last"}, {"keep": "last"}),
    ],
)
def test_a_preset_and_a_recipe_follow_explicit_options_alike(overrides, expected):
    from_preset = resolve_settings(overrides | {"preset": "fast"})
    from_recipe = resolve_settings(overrides, recipe=PRESETS["fast"])
    for settings in (from_preset, from_recipe):
        assert vars(settings).items() >= expected.items()


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"learning_rate": 0.5}, 0.064),
        ({"learning_rate": 0.001}, 8),
        ({"optimizer": "sgd"}, 1.3),
        ({"learning_rate": 0.1, "weight_decay": 2}, 2),
    ],
)
def test_a_higher_learning_rate_keeps_a_recipes_decay_per_step(overrides, expected):
    recipe = {"optimizer": "adam", "learning_rate": 0.004, "weight_decay": 8}
    assert resolve_settings(overrides, recipe=recipe).weight_decay == expected
