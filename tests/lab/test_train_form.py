import pytest

from nunn.core.presets import PRESETS
from nunn.core.settings import Settings, resolve_settings
from nunn.lab.train_form import TrainForm, format_settings


def test_the_form_gets_its_defaults_from_the_settings(lab):
    assert lab.post("settings", overrides={"seed": "0"}) == format_settings(Settings())
    values = lab.post("settings", overrides={"optimizer": "adam", "online": "True", "epochs": ""})
    assert (values["learning_rate"], values["batch"], values["epochs"]) == ("0.001", "1", "100")


def test_values_that_depend_on_the_data_are_not_shown(lab):
    values = lab.post("settings", overrides={"preset": "auto"})
    assert "backend" in values and not {"epochs", "hidden_layers", "keep"} & values.keys()


@pytest.mark.parametrize("overrides", [*({"preset": p} for p in PRESETS), {"hidden_layers": []}])
def test_formatted_settings_parse_to_the_same_settings(overrides):
    settings = resolve_settings(overrides | {"seed": 2**62 + 1})
    assert resolve_settings(TrainForm(format_settings(settings)).parse_overrides()) == settings


@pytest.mark.parametrize("text", ["64,32", " 64 32 ", "64-32", "64–32", "64 x 32", "64, 32,"])
def test_layer_sizes_accept_common_separators(text):
    assert TrainForm({"hidden_layers": text}).resolve_values(None)["hidden_layers"] == "64, 32"


def test_columns_are_split_at_unquoted_commas():
    form = TrainForm({}, data="path", path="a", target='mpg, "size, cm" ,3-5,', test_size="0.5")
    source = form.create_config().source
    assert (source.target, source.ignore, source.test_size) == (("mpg", "size, cm", "3-5"), (), 0.5)
    assert TrainForm({}, data="path", path="a", include="id").create_config().source.include == (
        "id",
    )


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"overrides": {"learning_rate": "0,1"}}, "“Learning rate” must be a number"),
        ({"overrides": {"learning_rate": "nan"}}, "“Learning rate” must be a number"),
        ({"overrides": {"epochs": "2.5"}}, "“Epochs” must be an integer"),
        ({"overrides": {"hidden_layers": "1,024"}}, "“Hidden layers” 1,024 is ambiguous"),
        ({"overrides": {"hidden_layers": "1000000000"}}, "a layer has 1 to"),
        ({"overrides": {"online": "True", "batch": "5"}}, "omit “Batch size”"),
        ({"overrides": {"hidden_layers": "7"}, "start_from": "active"}, "omit “Hidden layers”"),
        ({"data": "path", "path": " "}, "path is missing"),
        ({"data": "path", "path": "data\ud800"}, "invalid Unicode character"),
        ({"data": "path", "path": "a", "test_size": "x"}, "“Test size” must be"),
        ({"data": "recorded"}, "select another “Data”"),
        ({"data": "mnist"}, "Invalid enum value"),
        ({"start_from": "7-gone"}, "has been deleted"),
    ],
)
def test_an_invalid_form_starts_no_run(lab, home, form, cause):
    assert cause in lab.get_error("runs", {"overrides": {}} | form)
    assert lab.get("runs") == [] and not list(home.glob("runs/*"))
