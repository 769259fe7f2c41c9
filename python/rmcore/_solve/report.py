"""What the core concludes, in its own order of unknowns and equations."""

from typing import NamedTuple, Self

from rmcore._core import solve as core
from rmcore._result import STATUSES, Status
from rmcore._solve import formatting
from rmcore._solve.names import Names


class Report(NamedTuple):
    """The fields of `rmcore::SolveReport`."""

    status: Status
    root: list[float]
    low: list[float]
    high: list[float]
    stderr: list[float]
    last: list[float]
    slope: list[float]
    covariance: list[float]
    free: list[float]
    noiseless: bool
    stages: int
    evaluations_needed: float
    side: int
    mean_at_last: float
    only_floor: bool
    simulation_error: list[float]
    fitted: list[float]
    residuals: list[float]
    residual_error: list[float]
    p_value: float
    on_bound: list[float]

    @classmethod
    def of(cls, engine: core.Engine) -> Self:
        fields = engine.report()
        return cls(**fields | {"status": STATUSES[fields["status"]]})

    def standing(self, unknowns: Names) -> str:
        return formatting.standing(unknowns, self.root, self.low, self.high, self.last)
