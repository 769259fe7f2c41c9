"""Optional dependencies, imported on use."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import a module that an extra provides, or say how to install it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise ModuleNotFoundError(
            f"this needs {package}, rmcore's '{extra}' extra. "
            f"Install it with: pip install {package}",
            name=error.name,
        ) from error
