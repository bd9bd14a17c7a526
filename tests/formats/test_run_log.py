from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nunn.errors import NunnError
from nunn.formats.run_log import EPOCH_KEYS, parse_log, serialize_header, serialize_record

FROZEN = (Path(__file__).parents[1] / "frozen" / "run-v1.jsonl").read_bytes()


@pytest.mark.parametrize("data", [FROZEN, b"\xef\xbb\xbf" + FROZEN.replace(b"\n", b"\r\n\r\n")])
def test_a_version_1_log_still_opens(data):
    header, epochs = parse_log(data, "log")
    assert (header["seed"], header["topology"], header["validation"]) == (1, [784, 16, 10], 500)
    assert [epoch["error_rate"] for epoch in epochs] == [0.49, 0.361, 0.304]
    assert epochs[-1]["validation_error_rate"] == 0.24


@given(
    st.text() | st.just("a name that is not UTF-8: \udcff"),
    st.lists(st.fixed_dictionaries(dict.fromkeys(EPOCH_KEYS, st.floats(0, 1e9))), max_size=3),
)
def test_round_trip(text, epochs):
    log = parse_log(
        serialize_header({"data": text}) + b"".join(map(serialize_record, epochs)), "log"
    )
    assert (log.header["data"], log.epochs) == (text, epochs)


@given(st.integers(FROZEN.index(b"\n"), len(FROZEN)))
def test_a_truncated_log_gives_its_complete_epochs(length):
    epoch_count = FROZEN[:length].count(b"}") - 1
    assert parse_log(FROZEN[:length], "log").epochs == parse_log(FROZEN, "log").epochs[:epoch_count]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "settings"),
        (b"[1]\n", "settings"),
        (b"Learning epoch 1\n", "line 1"),
        (FROZEN + b"{}\n", "each epoch"),
        (b'{"log_version": 3}\n', "upgrade"),
    ],
    ids=range(5),
)
def test_an_invalid_log_is_refused(data, cause):
    with pytest.raises(NunnError, match=f"my.log.*{cause}"):
        parse_log(data, "my.log")
