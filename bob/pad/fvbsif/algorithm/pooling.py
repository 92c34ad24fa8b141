"""Pooling the scores of faces and frames into one prediction."""

from itertools import accumulate, pairwise

import numpy as np

from ..types import MIN_SCORE, REJECTED_SCORE, Prediction, SampleFeatures

POOLINGS = ("mean", "low", "sustained")


def get_rejection_frame_count(frame_count: int) -> int:
    """Return the number of failing frames that rejects a video: two of five, and at least one."""
    return max(1, 2 * frame_count // 5)


def pool_scores(
    row_scores: np.ndarray, is_inlier: np.ndarray, features: SampleFeatures, pooling: str
) -> Prediction:
    """Return the prediction for the rows of ``features``, given their scores and inlier flags."""
    if not np.isfinite(row_scores).all():
        return Prediction(**features.get_metadata(status="not-finite"))
    face_counts = features.face_counts or (1,) * len(row_scores)
    row_scores = np.where(is_inlier, row_scores.clip(MIN_SCORE), REJECTED_SCORE)
    frame_rows = [range(*bounds) for bounds in pairwise(accumulate(face_counts, initial=0))]
    # Per sampled frame: its lowest face, REJECTED_SCORE for an outlier, or NaN for a gap.
    timeline = np.array([min(row_scores[rows], default=np.nan) for rows in frame_rows])
    face_scores = [
        (bbox, float(row_scores[row]))
        for row in frame_rows[np.nanargmin(timeline)]
        if features.bboxes and (bbox := features.bboxes[row])
    ]
    is_outlier, is_scored = timeline == REJECTED_SCORE, timeline > REJECTED_SCORE
    has_too_many_outliers = is_outlier.sum() >= get_rejection_frame_count(
        int((is_outlier | is_scored).sum())
    )
    # An outlier beside another outlier or a gap may be a sustained attack.
    is_unscored_pair = ~is_scored[1:] & ~is_scored[:-1] & (is_outlier[1:] | is_outlier[:-1])
    if has_too_many_outliers or (pooling == "sustained" and is_unscored_pair.any()):
        return Prediction(_face_scores=face_scores, **features.get_metadata(status="unfamiliar"))

    frame_scores = timeline[is_scored]
    if pooling == "mean":
        score = frame_scores.mean()
    else:
        score = np.sort(frame_scores)[get_rejection_frame_count(len(frame_scores)) - 1]
    if pooling == "sustained":
        # Two consecutive frames decide. A frame beside an unscored one decides alone.
        pair_scores = np.fmax(timeline[1:], timeline[:-1])[is_scored[1:] | is_scored[:-1]]
        score = pair_scores.min(initial=score)
    return Prediction(
        float(score),
        tuple(frame_scores.tolist()),
        _face_scores=face_scores,
        **features.get_metadata(),
    )
