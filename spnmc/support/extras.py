"""Optional dependencies, imported when they are first needed."""

from importlib import import_module
from types import ModuleType

from spnmc.errors import SpnmcError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which of spnmc's extras installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        hint = f'run `pip install ".[{extra}]"` in your clone of spnmc'
        raise SpnmcError(f"this needs {module}, which cannot be imported ({error}): {hint}") from error
