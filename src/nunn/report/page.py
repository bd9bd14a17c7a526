"""Renders a report's template, with every value escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nunn import __version__
from nunn.report.colors import DARK_THEME, LIGHT_THEME
from nunn.report.names import truncate_name


def format_duration(seconds: float) -> str:
    for unit, unit_seconds in (("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:.1f} {unit}"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def format_number(value: float) -> str:
    """Four significant digits, without an exponent for the values that tables usually hold."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def format_setting(value: object) -> str:
    if isinstance(value, list | tuple):
        return "-".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "–" if value is None or value == "" else str(value)


_ENVIRONMENT = Environment(
    loader=PackageLoader("nunn.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.globals |= {
    "version": __version__,
    "light_theme": LIGHT_THEME,
    "dark_theme": DARK_THEME,
}
_ENVIRONMENT.filters |= {
    "percent": "{:.2%}".format,
    "thousands": "{:,}".format,
    "duration": format_duration,
    "setting": format_setting,
    "number": format_number,
    "name": truncate_name,
}


def render_template(template: str, /, **values: Any) -> str:
    text = _ENVIRONMENT.get_template(template).render(**values)
    return text.encode(errors="replace").decode()  # A file name may hold lone surrogates.
