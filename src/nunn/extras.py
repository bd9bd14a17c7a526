"""Optional dependencies, imported on first use."""

from importlib import import_module
from types import ModuleType

from nunn.errors import NunnError


class MissingDependencyError(NunnError, ImportError):
    """An optional package is not installed."""


def import_optional(module: str, package: str | None = None) -> ModuleType:
    """Import `module`, or name the `package` that provides it (by default, its top level)."""
    try:
        return import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise MissingDependencyError(
            f'this needs {module} ({error}); install it with: pip install "{package}"'
        ) from error
