"""A progress bar that appears only where and when someone is waiting for it."""

import importlib.util
import sys
import time
from typing import Any, Self

from rmcore._extras import require

DELAY = 2.0  # seconds before a bar that nobody asked for appears
REDRAW = 0.1  # seconds


def _someone_is_watching() -> bool:
    in_terminal = sys.stderr is not None and sys.stderr.isatty()
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    return (in_terminal or in_notebook) and importlib.util.find_spec("tqdm") is not None


class Progress:
    """`show` is True, False, or None for a bar in a terminal or notebook once a run proves long."""

    def __init__(self, show: bool | None, label: str, unit: str) -> None:
        if show not in (None, True, False):
            raise TypeError(f"progress must be True, False or None, not {show!r}")
        if show:
            require("tqdm", "progress")
        self._show, self._label, self._unit = show, label, unit
        self._start = time.monotonic()
        self._bar: Any = None
        self._drawn = -REDRAW

    @property
    def visible(self) -> bool:
        """Whether `update` would draw anything now."""
        if self._show is None and time.monotonic() - self._start >= DELAY:
            self._show = _someone_is_watching()
        return bool(self._show)

    def due(self, force: bool = False) -> bool:
        """Whether it is visible, and was drawn long enough ago that a new note is worth making."""
        return self.visible and (force or time.monotonic() - self._drawn >= REDRAW)

    def update(self, done: int, total: int, note: str = "") -> None:
        if not self.visible:
            return
        if self._bar is None:
            self._bar = require("tqdm", "progress").tqdm(
                desc=self._label, unit=self._unit, unit_scale=True, dynamic_ncols=True,
                total=total, initial=done, postfix=note, miniters=0,
                bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} {unit} [{remaining} left{postfix}]",
            )  # fmt: skip
        self._bar.total, self._drawn = total, time.monotonic()
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(done - self._bar.n)

    def finish(self) -> None:
        """Fill the bar, if there is one: the work is done, perhaps early."""
        if self._bar is not None:
            self._bar.update(self._bar.total - self._bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
