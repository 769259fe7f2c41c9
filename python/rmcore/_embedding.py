"""Where the copy of the C++ core in the wheel is."""

import os

from rmcore import _core


def _beside_the_extension(*parts: str) -> str:
    return os.path.join(os.path.dirname(_core.__file__), *parts)


def get_include() -> str:
    """Return the directory that holds `rmcore/rmcore.hpp`."""
    return _beside_the_extension("include")


def get_cmake_dir() -> str:
    """Return the directory to give CMake as `rmcore_DIR`."""
    return _beside_the_extension("share", "cmake", "rmcore")
