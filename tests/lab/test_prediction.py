from pathlib import Path

from tests.commands import run_command
from tests.lab.support import write_table


def test_an_uploaded_table_gets_the_commands_predictions(lab, tmp_path):
    path = Path(write_table(tmp_path))
    run = lab.train({"preset": "auto", "epochs": "5"}, data="path", path=str(path), target="price")
    model_path = lab.post(f"runs/{run['id']}/save", name="boxes")["path"]
    run_command("predict", "-l", model_path, str(path), "-o", str(tmp_path / "expected.csv"))
    url = f"runs/{run['id']}/predict?name=../new.csv"
    assert lab.send(url, data=path.read_bytes()).json == {
        "csv": (tmp_path / "expected.csv").read_bytes().decode(),
        "errors": [],
    }
    error = lab.send(url, data=b"width,material\n1,oak\n2,pine\n").json["error"]
    assert error.startswith("new.csv") and "height" in error
