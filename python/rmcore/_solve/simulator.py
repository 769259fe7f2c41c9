"""A target as its author wrote it: what it takes, and how to read what it returns."""

import inspect
import reprlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rmcore import _arguments, _compiled
from rmcore._arguments import Shape
from rmcore._solve.names import Names, in_order, is_named, is_pandas
from rmcore._solve.noise import Streams
from rmcore._solve.problem import Problem


class Call(NamedTuple):
    """What the bindings need to call `function(x, *args, rng=rng)` and take in its value."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    rng: "np.random.Generator | None"
    shape: Shape  # of one observation
    integer: bool
    read: Callable[[Any], Any]  # for a value that is no sequence or array
    reads_all: bool  # or for every value
    why_shape: str  # ends the error for a value of another shape


class Reader:
    """Turns what g returned, or what was told, into rows of the core's."""

    def __init__(self, problem: Problem, name: str) -> None:
        self._problem, self._name = problem, name
        self._names, self._owner = problem.equations, problem.target_name

    def __call__(self, value: Any, many: bool = False) -> Any:
        if not self._names.named and is_named(value) and not self._learn(value, many):
            return value
        if self._names.named:
            rows = self._names.read(value, self._name, self._owner, many)
            keeps_axis = self._problem.equations.shape and not self._names.shape
            return np.expand_dims(rows, -1) if keeps_axis else rows
        if self._problem.unknowns.named and not self._names.shape:  # it may be in a list, as x is
            return np.squeeze(value, -1) if np.shape(value)[int(many) :] == (1,) else value
        return value

    def _learn(self, value: Any, many: bool) -> bool:
        """Where one target serves all the equations, take them in the order of their names."""
        problem = self._problem
        if is_pandas(value) and value.ndim == many:
            return False
        if problem.fit or len(set(problem.target)) > 1:
            if isinstance(value, Mapping):
                raise TypeError(
                    f"{self._name} has the names {list(value)}, but {self._owner} has none to "
                    f"match them with; make {self._owner} a dict too"
                )
            return False
        if len(labels := in_order(value.keys())) != self._names.size:
            raise ValueError(
                f"{self._name} has the names {labels}, but a system of {self._names.size} unknowns "
                f"needs {self._names.size} equations; calibrate takes more statistics than unknowns"
            )
        self._names, self._owner = Names("dict", labels), "the first"
        return True


class Simulator:
    """g with its `args`, for one problem. It pickles if they do."""

    def __init__(
        self, g: Any, args: tuple[Any, ...], problem: Problem, vectorized: bool, reported: bool
    ) -> None:
        if reported and (problem.fit or problem.unknowns.size > 1):
            raise ValueError("stderr=True is for solve with one unknown")
        self.g, self.args, self.problem = g, args, problem
        self.vectorized, self.reported = vectorized, reported
        self.takes_rng, self.takes_seed, self._rng_place = _sources(g, args)
        self.shape = (2,) if reported else problem.equations.shape
        self._reader = Reader(problem, f"the result of {problem.function_name}")

    @property
    def plain(self) -> bool:
        """Whether g takes and gives just numbers, so that no Python need stand around it."""
        return not (self._wraps or self._reads_all)

    @property
    def _wraps(self) -> bool:
        return self.problem.unknowns.named or self.takes_seed or self._rng_place is not None

    @property
    def _reads_all(self) -> bool:
        return self.problem.unknowns.named or self.problem.equations.named or self.reported

    def call(
        self, rng: "np.random.Generator | None", seeds: Callable[[int], int] | None, first: int
    ) -> Call:
        """Prepare to call g for the evaluations from number `first` on."""
        function, args = (self._wrapped(seeds, first), ()) if self._wraps else (self.g, self.args)
        read = self._with_error if self.reported else self._reader.__call__
        if self.vectorized:
            read = partial(read, many=True)
        return Call(
            function, args, rng, self.shape, self.problem.integer, read, self._reads_all,
            self._why_shape(),
        )  # fmt: skip

    def seeds(self, streams: Streams) -> Callable[[int], int] | None:
        return streams.seeds() if self.takes_seed else None

    def _wrapped(self, seeds: Callable[[int], int] | None, first: int) -> Callable[..., Any]:
        g, args, place, many = self.g, self.args, self._rng_place, self.vectorized
        unknowns = self.problem.unknowns
        give = unknowns.giver(many) if unknowns.named else None
        framed = many and unknowns.kind == "series"

        def call(x: Any, **noise: Any) -> Any:
            nonlocal first
            if seeds:
                noise["seed"] = seeds(first)
                first += len(x) if many else 1
            rest = args if place is None else (*args[:place], noise.pop("rng"), *args[place:])
            value = g(give(x) if give else x, *rest, **noise)
            return _in_row_order(value) if framed else value

        return call

    def _with_error(self, value: Any, many: bool = False) -> Any:
        try:
            mean, error = None if isinstance(value, Mapping) else value  # type: ignore[misc]
        except (TypeError, ValueError):
            raise TypeError(
                f"with stderr=True, g must return (value, its stderr), not {reprlib.repr(value)}"
            ) from None
        rows = with_errors(self._reader(mean, many), error, "g's standard error")
        return (
            rows.squeeze(-2) if self.problem.equations.shape and rows.shape[-2:] == (1, 2) else rows
        )

    def _why_shape(self) -> str:
        m = self.problem.equations.size
        if self.problem.fit:
            return f", since observed has {m} statistics"
        if m > 1:
            return (
                f", since a system of {m} unknowns needs {m} equations; calibrate takes more "
                "statistics than unknowns"
            )
        return ""


def with_errors(y: object, errors: object, name: str) -> _arguments.FloatArray:
    """Return each observation with its standard error, side by side."""
    values, spreads = _arguments.real_array(y, "the value"), _arguments.real_array(errors, name)
    if values.ndim and values.shape[-1] == 1 and values.ndim > spreads.ndim:
        spreads = spreads[..., None]
    if spreads.size != 1 and spreads.shape != values.shape:
        raise ValueError(f"{name} has shape {spreads.shape}, and the values have {values.shape}")
    values, spreads = np.broadcast_arrays(values, spreads)
    if (bad := ~((spreads >= 0) & (spreads < np.inf)) & ~np.isnan(values)).any():
        raise ValueError(f"{name} must be finite and not negative, not {spreads[bad][0]}")
    return np.stack([values, spreads], axis=-1)


def _in_row_order(value: Any) -> Any:
    """Undo any sorting or grouping of the frame of points, whose rows are labelled 0 to n - 1."""
    shuffled = is_pandas(value) and set(value.index) == set(range(len(value)))
    return value.sort_index() if shuffled else value


def _sources(g: Any, args: tuple[Any, ...]) -> tuple[bool, bool, int | None]:
    """Return whether g takes `rng` and `seed`, and where among `args` its `rng` stands, if so."""
    if _compiled.is_pointer(g):
        return False, False, None
    function = getattr(g, "py_func", g)
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):  # many functions written in C have no signature
        return False, False, None
    positional = [p for p in parameters.values() if p.kind < p.VAR_POSITIONAL]
    filled = [p.name for p in positional[1 : 1 + len(args)]]
    place = filled.index("rng") if "rng" in filled else None
    if place is not None:
        starred = any(p.kind is p.VAR_POSITIONAL for p in parameters.values())
        given = isinstance(args[place], np.random.Generator | np.random.RandomState)
        if given or (len(positional) <= 1 + len(args) and not starred):
            place = None
    taken = {p.name for p in positional[: 1 + len(args) + (place is not None)]}
    takes_rng = place is not None or "rng" in parameters.keys() - taken
    takes_seed = "seed" in parameters.keys() - taken and not _fills_seed(function)
    return takes_rng, takes_seed, place


def _fills_seed(function: Any) -> bool:
    function = inspect.unwrap(function, stop=lambda each: isinstance(each, partial))
    return isinstance(function, partial) and (
        "seed" in function.keywords or _fills_seed(function.func)
    )
