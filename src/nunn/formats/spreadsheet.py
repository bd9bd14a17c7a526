"""Keeps users' text as text in a CSV file that a spreadsheet opens."""

import re

# A spreadsheet evaluates these prefixes, but reads a lone sign or a signed number as it is.
FORMULA_PATTERN = re.compile(r"[=@\t\r]|[+-](?!(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z|\Z)")


def escape_formula(text: str) -> str:
    return f"'{text}" if FORMULA_PATTERN.match(text) else text
