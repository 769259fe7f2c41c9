"""Files that are whole at every moment, and that one run at a time may hold."""

import contextlib
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

RENAME_TRIES, RENAME_WAIT = 10, 0.05  # Windows refuses while a reader has the file open

_held: dict[Path, object] = {}  # the system's locks do not tell one thread from another


def locate(path: Any, name: str) -> Path:
    """Return the real file, which stays the same if the target changes directory."""
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"{name} must be a file's path, not {type(path).__name__}")
    real = Path(os.path.realpath(os.path.expanduser(os.fsdecode(path))))
    if real.is_dir():
        raise IsADirectoryError(f"{name} must be a file's path, but {real} is a directory")
    if real.exists() and not real.is_file():
        raise ValueError(f"{name} must be a regular file, and {real} is not")
    return real


def write(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            _sync(file.fileno())
        _rename(draft, path)
    except OSError as error:
        reason = f"{error.strerror or error}, so the checkpoint was not written"
        raise type(error)(error.errno, reason, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    # Makes the new name durable. Windows and some network file systems cannot.
    with contextlib.suppress(OSError):
        directory = os.open(path.parent, os.O_RDONLY)
        try:
            _sync(directory)
        finally:
            os.close(directory)


def remove_drafts(path: Path) -> None:
    """A process that is killed while saving leaves one behind."""
    draft = re.compile(rf"\.{re.escape(path.name)}\.[0-9a-f]{{8}}\.tmp")
    with contextlib.suppress(OSError):
        for name in filter(draft.fullmatch, os.listdir(path.parent)):
            path.with_name(name).unlink()


@contextlib.contextmanager
def held(path: Path) -> Iterator[None]:
    """Hold a lock beside the file, which the system lets go if this process is killed."""
    busy = RuntimeError(
        f"{path} is in use by another run, and two would overwrite each other's work; wait for "
        "that one to end, or give each run a path of its own"
    )
    if _held.setdefault(path, busy) is not busy:
        raise busy
    with contextlib.ExitStack() as stack:
        stack.callback(_held.pop, path)
        # Where no lock can be made, a finished file can still be read, and a save gives the reason.
        with contextlib.suppress(OSError):
            if not _lock(path.with_name(f".{path.name}.lock"), stack):
                raise busy
        yield


def _lock(path: Path, stack: contextlib.ExitStack) -> bool:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_TEMPORARY", 0), 0o666)
    stack.callback(os.close, descriptor)
    try:
        if sys.platform == "win32":
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            return True
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)  # unlike flock, not inherited
    except (BlockingIOError, PermissionError):
        return False
    if os.fstat(descriptor).st_nlink == 0:  # its holder removed it on the way out
        return _lock(path, stack)
    stack.callback(path.unlink, missing_ok=True)
    return True


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # where fsync leaves the data in the drive's cache
        with contextlib.suppress(OSError):  # some file systems cannot
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _rename(draft: Path, path: Path) -> None:
    for _ in range(RENAME_TRIES - 1):
        with contextlib.suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(RENAME_WAIT)
    return os.replace(draft, path)
