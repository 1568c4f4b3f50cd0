"""The scores that runs and comparisons store."""

from pydantic import BaseModel

from relgraph.schemas.metadata import Metric


class Scores(BaseModel):
    """`f1`, `precision` and `recall` follow `metric`. A figure that does not apply is None."""

    metric: Metric
    f1: float
    precision: float
    recall: float
    micro_f1: float
    merged_f1: float | None = None
    ign_f1: float | None = None
    intra_f1: float | None = None
    inter_f1: float | None = None
    overlap_count: int | None = None  # examples whose text the run was trained on
    f1_without_overlap: float | None = None
    # With the entities of the run's own recogniser, where the figures above have the gold ones.
    entity_f1: float | None = None
    boundaries_f1: float | None = None
    strict_f1: float | None = None
    strict_precision: float | None = None
    strict_recall: float | None = None

    @property
    def selection_f1(self) -> float:
        """What training chooses an epoch by, and a comparison a variant."""
        return self.f1 if self.strict_f1 is None else self.strict_f1
