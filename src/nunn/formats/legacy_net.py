"""nuNN's first format, `.net`: keywords and numbers separated by white space."""

from itertools import islice

from nunn.core.network import check_topology
from nunn.errors import NunnError
from nunn.formats.model_schema import TRUNCATED, Document, create_corruption_error


def parse_document(text: str) -> Document:
    """Return the equivalent document in version 1 of the online JSON format."""
    tokens = _TokenReader(text)
    tokens.expect_keyword("ann")
    learning_rate, momentum = tokens.read_numbers(2)
    tokens.expect_keyword("inputs")
    tokens.read_vector()
    tokens.expect_keyword("topology")
    topology = [tokens.read_size() for _ in range(tokens.read_size())]
    check_topology(topology)
    layers = []
    for neuron_count in topology[1:]:
        tokens.expect_keyword("layer")
        layers.append([tokens.read_neuron() for _ in range(neuron_count)])
    tokens.expect_end()
    header = {"type": "ann", "learningRate": learning_rate, "momentum": momentum}
    return header | {"topology": topology, "layers": layers}


class _TokenReader:
    def __init__(self, text: str) -> None:
        self._tokens = iter(text.split())

    def expect_keyword(self, keyword: str) -> None:
        (token,) = self._read_tokens(1)
        if token != keyword:
            raise self._create_token_error(token, f"'{keyword}'")

    def expect_end(self) -> None:
        if token := next(self._tokens, None):
            raise create_corruption_error(f"{token[:40]!r} follows the last neuron")

    def read_size(self) -> int:
        (token,) = self._read_tokens(1)
        if not token.isdecimal() or len(token) > 12:
            raise self._create_token_error(token, "a size")
        return int(token)

    def read_numbers(self, count: int) -> list[float]:
        return list(map(self._parse_number, self._read_tokens(count)))

    def read_vector(self) -> list[float]:
        return self.read_numbers(self.read_size())

    def read_neuron(self) -> Document:
        self.expect_keyword("neuron")
        (bias,) = self.read_numbers(1)
        return {"bias": bias, "weights": self.read_vector(), "deltaW": self.read_vector()}

    def _read_tokens(self, count: int) -> list[str]:
        if len(tokens := list(islice(self._tokens, count))) < count:
            raise create_corruption_error(TRUNCATED)
        return tokens

    def _parse_number(self, token: str) -> float:
        try:
            return float(token)
        except ValueError:
            raise self._create_token_error(token, "a number") from None

    def _create_token_error(self, token: str, expected: str) -> NunnError:
        if next(self._tokens, None) is None:  # An invalid last token is probably a partial one.
            return create_corruption_error(TRUNCATED)
        return create_corruption_error(f"expected {expected}, found {token[:40]!r}")
