"""Opens a data file as text: Unicode, or the Windows-1252 that Excel saves by default."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from nunn.errors import NunnError
from nunn.formats.data_file import open_data_file

# In Western European text, accented letters occur among ASCII ones.
OTHER_SCRIPT = re.compile(
    rb"""(?!(.)\1+[\0-\x7f])  # A repeated symbol, such as a price rating, is accepted.
    ( [^\0-\x80\xa0]{5}  # A long run of non-ASCII bytes. 0x80 is the euro, and 0xA0 a space.
    | (?<=[\0-@]) [^\0-\x80\xa0]{2,} [\0-@]  # A word without an ASCII letter.
    | [\x81-\x9f] [^\0-\x80\xa0] [^\0-\x80\x91-\x94\xa0]  # Shift JIS, but no letter in quotes.
    )""",
    re.VERBOSE,
)


def _decode_cp1252(error: UnicodeError) -> tuple[str, int]:
    """Decode bytes that are not UTF-8. Statistical detectors misread mostly numeric files."""
    assert isinstance(error, UnicodeDecodeError)
    if error.encoding != "utf-8" or OTHER_SCRIPT.match(error.object, error.start):
        raise error
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("nunn.cp1252", _decode_cp1252)


@contextmanager
def open_text_file(path: Path) -> Iterator[TextIO]:
    with open_data_file(path) as stream:
        prefix = stream.peek(512)[:512]  # type: ignore[attr-defined]
        encoding = json.detect_encoding(prefix)
        try:
            yield io.TextIOWrapper(stream, encoding, "nunn.cp1252")  # type: ignore[type-var]
        except UnicodeDecodeError:
            if b"\0" in prefix and encoding == "utf-8":
                raise create_binary_error(path) from None
            raise NunnError(
                f"{path} has text in an encoding other than UTF-8, UTF-16 and Windows-1252; "
                'save it as UTF-8 (in Excel, "CSV UTF-8") or as .xlsx'
            ) from None


def create_binary_error(path: Path) -> NunnError:
    return NunnError(f"{path} is a binary file (it has NUL bytes); convert it to CSV")
