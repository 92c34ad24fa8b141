"""Error counts at a threshold with their confidence bounds, as a model file stores them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils.sampling import get_cluster_id
from ..evaluation.metrics import compute_upper_bound, is_accepted
from ..types import Entry
from .labels import get_bonafide_mask


def measure_error_rates(
    entries: Sequence[Entry], scores: ArrayLike, threshold: float
) -> dict[str, Any]:
    """Return ``apcer``, ``bpcer`` and ``species``; a class without samples is omitted.

    Each rate is ``[error_count, sample_count, upper_bound]``, with the bound at 95%.
    """
    is_bonafide = get_bonafide_mask(entries)
    is_error = is_accepted(scores, threshold) != is_bonafide
    attack_types = np.array([entry.attack_type or "" for entry in entries], str)
    cluster_ids = np.array([get_cluster_id(entry.subject, entry.key) for entry in entries], str)

    def measure_rate(mask: np.ndarray) -> list[float]:
        upper_bound = compute_upper_bound(is_error[mask], cluster_ids[mask].tolist())
        return [int(is_error[mask].sum()), int(mask.sum()), upper_bound]

    class_masks = {"apcer": ~is_bonafide, "bpcer": is_bonafide}
    species = np.unique(attack_types[~is_bonafide]).tolist()
    return {
        **{name: measure_rate(mask) for name, mask in class_masks.items() if mask.any()},
        "species": {name: measure_rate(attack_types == name) for name in species},
    }


def format_error_rates(rates: dict[str, Any], *, by_species: bool = True) -> str:
    """Format :func:`measure_error_rates`, with a line per species if there are several."""

    def format_rate(error_count: int, sample_count: int, upper_bound: float) -> str:
        rate = error_count / sample_count
        return f"{rate:.2%} ({error_count} of {sample_count}, at most {upper_bound:.1%})"

    names = [name for name in ("apcer", "bpcer") if name in rates]
    lines = [", ".join(f"{name.upper()} {format_rate(*rates[name])}" for name in names)]
    if by_species and len(rates["species"]) > 1:
        lines += [f"  {name}: {format_rate(*rate)}" for name, rate in rates["species"].items()]
    return "\n".join(lines)
