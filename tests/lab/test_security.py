import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import nunn.lab
from nunn.lab.security import MAX_REQUEST_BYTES, MAX_UPLOAD_BYTES
from nunn.lab.serialization import encode_image
from tests.lab.support import SEVEN, TICKET, TOKEN, encode_png


def test_no_url_responds_without_the_token(lab):
    rules = [rule for rule in lab.client.application.url_map.iter_rules() if TOKEN in rule.rule]
    assert len(rules) > 20
    for rule in rules:
        for prefix in ("", "/other", f"/{TOKEN}x", "/é", f"/{TICKET}"):
            path = (
                rule.rule.replace(f"/{TOKEN}", prefix)
                .replace("<path:filename>", "main.js")
                .replace("<run_id>", "1")
            )
            response = lab.client.open(path, method="POST" if "POST" in rule.methods else "GET")
            assert response.status_code in (403, 404)
            assert TOKEN not in response.text


def test_the_ticket_redirects_to_the_page_once(lab):
    assert lab.client.get(f"/{TICKET}").location == f"/{TOKEN}/"
    again = lab.client.get(f"/{TICKET}")
    assert again.status_code == 403
    assert "open the URL that nunn-lab printed" in again.json["error"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:8000", "Origin": "http://127.0.0.1:8000"}, 200),
        ({"Host": "localhost:8000"}, 200),
        ({"Host": "other.invalid:8000", "Origin": "http://other.invalid:8000"}, 403),
        ({"Host": "localhost.other.invalid"}, 403),
        ({"Host": "127.0.0.1:8000", "Origin": "http://127.0.0.1:8001"}, 403),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_must_be_the_labs_own(lab, headers, status):
    assert lab.send("preferences", {}, headers=headers).status_code == status


def test_large_requests_are_refused(lab):
    assert "1,048,576 bytes" in lab.get_error(
        "preferences", status=413, filler="x" * MAX_REQUEST_BYTES
    )
    for path in ("predict/image", "model/upload"):
        assert lab.send(path, data=b"x" * (MAX_REQUEST_BYTES + 1)).status_code == 400
        headers_only = {"CONTENT_LENGTH": str(MAX_UPLOAD_BYTES + 1)}
        assert lab.send(path, data=b"x", environ_overrides=headers_only).status_code == 413


def test_the_page_names_no_other_origin_and_may_reach_none(lab):
    policy = lab.client.get(f"/{TOKEN}/").headers["Content-Security-Policy"]
    assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy
    files = Path(nunn.lab.__file__).parent.rglob("*.*")
    text = "".join(f.read_text("utf-8") for f in files if f.suffix in (".js", ".css", ".html"))
    assert set(re.findall(r"https?://[^\"' )]+", text)) == {"http://www.w3.org/2000/svg"}


@pytest.mark.parametrize("body", [b"", b"[]", b"{", b"null", b"\xff", b"[" * 100_000])
def test_a_body_that_is_no_json_object_is_refused(lab, body):
    response = lab.send("neuron", data=body, content_type="application/json")
    assert response.status_code == 400 and response.json["error"]


VALID_REQUESTS = {
    "predict/canvas": encode_png(Image.fromarray(SEVEN)),
    "predict/input": encode_image(SEVEN),
    "sample": "3",
    "inspect": {"input": encode_image(SEVEN), "layer": 1, "neuron": 0},
    "neuron": dict.fromkeys(["x1", "x2", "w1", "w2", "b"], 1) | {"activation": "tanh"},
    "iris": dict.fromkeys(
        ["species", "learning_rate", "step_count", "layer", "neuron", "source"], 1
    )
    | {"measurements": [2] * 4, "session": "a"},
    "settings": {"overrides": {"epochs": "3"}, "start_from": "new"},
}
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
KEYS = st.sampled_from(["width", "height", "data", "batch", "hidden_layers", "preset", "online"])


@pytest.mark.parametrize("path", VALID_REQUESTS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data(), value=SCALARS | st.lists(SCALARS) | st.dictionaries(KEYS, SCALARS))
def test_any_field_gives_a_response_or_a_message(lab, path, data, value):
    body = VALID_REQUESTS[path]
    assert lab.send(path, body).status_code == 200
    is_object = isinstance(body, dict)
    body = body | {data.draw(st.sampled_from(list(body))): value} if is_object else value
    response = lab.send(path, body)
    assert response.status_code in (200, 400)
    assert response.status_code == 400 or "NaN" not in response.text.replace(str(value), "")
