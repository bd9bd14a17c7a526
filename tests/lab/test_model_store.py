import pytest

from nunn.formats.model_file import load_model, save_model
from nunn.lab.serialization import encode_image
from tests.lab.support import SEVEN, LabClient, create_model


def list_models(lab):
    return [(model["kind"], model["name"]) for model in lab.get("storage")["models"][1:]]


def test_a_file_is_replaced_only_when_asked(lab, home, tmp_path):
    url = f"runs/{lab.train()['id']}/save"
    for name, path in [("v1.2", home / "models/v1.2.json"), (tmp_path / "b", tmp_path / "b.json")]:
        assert lab.post(url, name=str(name)) == {"path": str(path)}
        path.write_text("earlier work")
        assert str(path) in lab.get_error(url, status=409, name=str(name))
        assert path.read_text() == "earlier work"
        lab.post(url, name=str(name), overwrite=True)
        assert load_model(path).network.topology == (784, 16, 10)
    assert list_models(lab) == [("saved", "v1.2.json"), ("recent", "b.json")]


def test_an_unusable_path_is_explained(lab, tmp_path):
    url = f"runs/{lab.train()['id']}/save"
    for name, cause in {
        "../lab.json": "a file name or an absolute path",
        str(tmp_path): "is a directory",
        str(tmp_path / "no/model"): "create its directory first",
        " ": "path is missing",
        "a\udc80": "invalid Unicode character",
    }.items():
        assert cause in lab.get_error(url, name=name)
    assert lab.get("runs")[0]["saved_path"] is None


def test_a_replaced_files_name_no_longer_labels_its_old_weights(lab):
    first, second = lab.train(), lab.train()
    lab.post("model/load", lab.post(f"runs/{first['id']}/save", name="mine")["path"])
    path = lab.post(f"runs/{second['id']}/save", name="mine", overwrite=True)["path"]
    assert lab.get("model")["name"] == "mine.json before it was replaced"
    assert [run["saved_path"] for run in LabClient().get("runs")] == [path, None]


def test_recent_models_persist(lab, tmp_path):
    save_model(create_model(), tmp_path / "mine.json")
    assert lab.post("model/load", str(tmp_path / "mine.json"))["topology"] == [784, 20, 10]
    relaunched = LabClient()
    assert relaunched.get("storage")["models"][0]["kind"] == "bundled"
    assert list_models(relaunched) == [("recent", "mine.json")]
    (tmp_path / "mine.json").unlink()
    assert list_models(relaunched) == []


def test_a_refused_model_leaves_the_one_in_use(lab, tmp_path):
    before = lab.get("model")
    assert "gone.json" in lab.get_error("model/load", str(tmp_path / "gone.json"))
    assert "web page" in lab.send("model/upload", data=b"<html>").json["error"]
    assert (lab.get("model"), list_models(lab)) == (before, [])


def test_a_table_model_loads_but_takes_no_drawing(lab, tmp_path):
    save_model(create_model(shape=(4,)), tmp_path / "iris.json")
    error = lab.post("model/load", str(tmp_path / "iris.json"))["image_error"]
    assert "iris.json takes 4 inputs, not an image" in error
    assert lab.get_error("predict/input", encode_image(SEVEN)) == error
    assert lab.get_error("inspect", input=encode_image(SEVEN), layer=1) == error


@pytest.mark.parametrize("name", ["ocr_test.net", "ocr_test.json"])
def test_nunns_own_models_load(lab, real_data, name):
    data = (real_data / "nunn" / name).read_bytes()
    model = lab.send(f"model/upload?name={name}", data=data).json
    assert (model["name"], model["topology"]) == (name, [784, 125, 10])
    assert lab.post("predict/input", encode_image(SEVEN))["prediction"] == "7"
