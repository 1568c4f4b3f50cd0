"""Which candidate triples are kept."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from relgraph.schemas.errors import InputError, make_unknown_name_error
from relgraph.schemas.utils.progress import console
from relgraph.training.artifacts.manifest import EntityProfile, Manifest
from relgraph.training.data.calibration import PrecisionCurve, ScoreMap
from relgraph.training.data.triples import Signature, TextAnnotation

UNCALIBRATED_THRESHOLD = 0.5
_SIGNATURE_MODES = ("auto", "seen", "all")


@dataclass(frozen=True)
class OperatingPoint:
    threshold: float = UNCALIBRATED_THRESHOLD
    signatures: frozenset[Signature] | None = None  # None allows all
    score_map: ScoreMap = field(default_factory=ScoreMap)

    @classmethod
    def from_defaults(cls, curve: PrecisionCurve | None, profile: EntityProfile | None) -> "OperatingPoint":
        signatures = None
        if profile and profile.signatures and not profile.dev_has_other_signatures:
            signatures = frozenset(profile.signatures)
        if curve is None:
            return cls(signatures=signatures)
        return cls(curve.default_threshold, signatures, curve.score_map)

    def filter_signatures(self, annotations: Sequence[TextAnnotation]) -> list[TextAnnotation]:
        """An entity without a type may have any."""
        allowed = self.signatures
        return [
            TextAnnotation(
                mentions,
                [
                    each
                    for each in triples
                    if allowed is None or not (each.head.type and each.tail.type) or each.signature in allowed
                ],
            )
            for mentions, triples in annotations
        ]

    def select_triples(self, annotations: Sequence[TextAnnotation]) -> list[TextAnnotation]:
        """From candidates with raw scores to triples with calibrated ones."""
        annotations = self.filter_signatures(annotations)
        raw_scores = [triple.score for annotation in annotations for triple in annotation.triples]
        scores = iter(self.score_map.convert_scores(raw_scores).round(4).tolist())
        return [
            TextAnnotation(
                mentions,
                [each._replace(score=score) for each in triples if (score := next(scores)) >= self.threshold],
            )
            for mentions, triples in annotations
        ]


def choose_operating_point(
    manifest: Manifest,
    threshold: float | None,
    min_precision: float | None,
    signatures: str,
    *,
    has_given_entities: bool = False,
) -> OperatingPoint:
    calibration, profile, curve = manifest.calibration, manifest.entity_profile, None
    if calibration:
        curve = calibration.relations if has_given_entities else calibration.triples
    point = OperatingPoint.from_defaults(curve, profile)
    if signatures not in _SIGNATURE_MODES:
        raise make_unknown_name_error("value of signatures", signatures, _SIGNATURE_MODES)
    if signatures == "all":
        point = replace(point, signatures=None)
    elif signatures == "seen":
        if not (profile and profile.signatures):
            raise InputError(
                "signatures='seen' needs a run that stores its entity types, and this one does not."
            )
        point = replace(point, signatures=frozenset(profile.signatures))
    if threshold is not None:
        if min_precision is not None:
            raise InputError("Give either threshold or min_precision, not both.")
        if not 0 <= threshold <= 1:
            raise InputError(f"threshold is a probability from 0 to 1, not {threshold:g}.")
        return replace(point, threshold=threshold)
    if min_precision is None:
        return point
    if not 1 < min_precision <= 100:
        raise InputError(f"min_precision is in percent, such as 90, not {min_precision:g}.")
    if curve is None:
        raise InputError(
            "min_precision needs the precision curve of a dev split, and this run has none. "
            "Train again with a dev split held out, or use threshold."
        )
    found = curve.find_point(min_precision)
    console.print(
        f"Threshold {found.threshold:g}: on dev, precision {100 * found.correct_count / found.predicted_count:.1f} "
        f"and recall {100 * found.correct_count / curve.gold_count:.1f}"
        + (", with gold entities. The recognizer's errors will lower both." if has_given_entities else ".")
    )
    return replace(point, threshold=found.threshold)
