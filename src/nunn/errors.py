"""The exceptions that nunn raises. Each message is one line with a cause and a remedy.

A message names an option as the library does, in backticks: "omit `learning_rate`". The commands
and the lab replace that with their own spelling through `format_error`.
"""

import re
from collections.abc import Mapping


class NunnError(ValueError):
    """A file, a data set or a setting that nunn cannot use."""


class SettingsError(NunnError):
    """A setting that is out of range or contradicts another: a command's usage error."""


class DivergedError(NunnError):
    """The weights or the outputs grew without bound during training."""


def format_error(error: BaseException | str, spellings: Mapping[str, str]) -> str:
    """Return the message with each backticked option name replaced from `spellings`."""
    return re.sub(r"`(\w+)`", lambda match: spellings.get(match[1], match[0]), str(error))
