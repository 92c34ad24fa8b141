"""Whether a model is ready for use, and otherwise what to record, in plain words."""

import re
from collections.abc import Iterator, Mapping
from math import ceil
from typing import Any, NamedTuple

from ..types import DEFAULT_SPECIES, SIMULATED
from .calibration import LEAKAGE_PREFIX, MIN_SAMPLE_COUNT, MIN_SUBJECT_COUNT, Calibration
from .provenance import BONAFIDE_LABEL

#: A ready model has at most these rates. ``apcer`` replaces the first, which is per species.
MAX_APCER, MAX_BPCER = 0.05, 0.1
#: A model is not called ready for a species with fewer held-out attacks.
MIN_SPECIES_COUNT = 10


class Verdict(NamedTuple):
    """The conclusion from a model's held-out error rates."""

    #: None if the model file has no error counts at its threshold.
    is_ready: bool | None
    #: A summary line, and an indented line for each rate or action.
    text: str


def format_missing_data(subject_count: int, bonafide_count: int, attack_count: int) -> str:
    """Return what a threshold still needs, such as ``4 more people``, or ``""``."""
    shortfalls = [
        (MIN_SUBJECT_COUNT - subject_count, "person", "people"),
        (MIN_SAMPLE_COUNT - bonafide_count, "bona fide sample", "bona fide samples"),
        (MIN_SAMPLE_COUNT - attack_count, "attack", "attacks"),
    ]
    phrases = [f"{n} more {plural if n > 1 else noun}" for n, noun, plural in shortfalls if n > 0]
    return _join_words(phrases)


def make_verdict(calibration: Calibration, provenance: Mapping[str, Any]) -> Verdict:
    """Assess a model by its calibration and provenance, of which any key may be absent."""
    label_counts = provenance.get("samples", {})
    if set(label_counts) == {BONAFIDE_LABEL}:
        return _make_negative_verdict(
            ["Record real attacks, such as each person's video replayed on a screen."]
        )
    if calibration.held_out:
        rates = calibration.held_out
        counts = [rates.get(name, (0, 0))[1] for name in ("bpcer", "apcer")]
    else:
        bonafide_count = label_counts.get(BONAFIDE_LABEL, 0)
        counts = [bonafide_count, sum(label_counts.values()) - bonafide_count]
    actions = list(_iter_data_actions(calibration, provenance, *counts)) if label_counts else []
    if not calibration.held_out:
        if actions:
            return _make_negative_verdict(actions)
        return Verdict(
            None,
            "No verdict: there are no error counts at this threshold. Run `fvbsif score` on "
            "labelled recordings of other people.",
        )

    # An unscored bona fide sample is also a false rejection, although the BPCER excludes it.
    unscored_count = sum(
        (item["group"], item["label"]) == (provenance.get("calibration_group"), BONAFIDE_LABEL)
        for item in provenance.get("rejected_files", ())
    )
    target_apcer = provenance.get("apcer")
    max_apcer = MAX_APCER if target_apcer is None else target_apcer
    actions += _iter_rate_actions(rates, max_apcer, unscored_count, "")
    if eval_rates := provenance.get("eval"):
        actions += _iter_rate_actions(
            eval_rates, max(max_apcer, MAX_APCER), 0, " in the eval group"
        )
    required_count = max(MIN_SPECIES_COUNT, ceil(1 / target_apcer) if target_apcer else 0)
    species = {name: rate for name, rate in rates["species"].items() if rate[1] >= required_count}
    shortfalls = [
        f"{required_count - rates['species'].get(name, (0, 0))[1]} more {_format_species(name)}"
        for name in sorted((label_counts.keys() | rates["species"]) - {BONAFIDE_LABEL, *species})
    ]
    if not species and (target_apcer or not actions):
        actions.append(f"Record {_join_words(shortfalls)}, to measure their acceptance rate.")
    if actions:
        return _make_negative_verdict(actions)

    lines = [
        f"Ready, with the training data's cameras and light, for: {', '.join(species)}.",
        *(
            f"It accepted {_format_count(errors, count)} of {_format_species(name)}; "
            f"expect at most {bound:.1%}."
            for name, (errors, count, bound) in species.items()
        ),
        f"It {_format_bonafide_errors(rates, unscored_count)}.",
        *[f"Not yet measured: record {_join_words(shortfalls)}."] * bool(shortfalls),
        "It may accept any other type of attack.",
    ]
    return Verdict(True, "\n  ".join(lines))


def _iter_data_actions(
    calibration: Calibration, provenance: Mapping[str, Any], bonafide_count: int, attack_count: int
) -> Iterator[str]:
    if re.search(rf"\({SIMULATED}\)|'{SIMULATED}'", provenance.get("data") or ""):
        yield "Record real people with `fvbsif capture`: this data is simulated."
    subject_count = provenance.get("calibration_subjects", provenance.get("subjects"))
    if missing := format_missing_data(
        subject_count or MIN_SUBJECT_COUNT, bonafide_count, attack_count
    ):
        yield f"Record {missing}."
    has_leakage = any(warning.startswith(LEAKAGE_PREFIX) for warning in calibration.caveats)
    if has_leakage and not 0 < (subject_count or 0) < MIN_SUBJECT_COUNT:
        yield (
            "Give each person a directory or a subject in the list, with both classes and in one "
            "group only, so that the model is tested on people it has not seen."
        )


def _iter_rate_actions(
    rates: Mapping[str, Any], max_apcer: float, unscored_count: int, suffix: str
) -> Iterator[str]:
    for name, (error_count, count, _) in rates["species"].items():
        if error_count / count > max_apcer:
            yield (
                f"Record more {_format_species(name)}: it accepted "
                f"{_format_count(error_count, count)}{suffix}, and the limit is "
                f"{100 * max_apcer:g}%."
            )
    error_count, count, *_ = rates.get("bpcer", (0, 0))
    if error_count + unscored_count > MAX_BPCER * (count + unscored_count):
        yield (
            f"Record more live people, in good light: it "
            f"{_format_bonafide_errors(rates, unscored_count)}{suffix}, and the limit is "
            f"{MAX_BPCER:.0%}."
        )


def _format_bonafide_errors(rates: Mapping[str, Any], unscored_count: int) -> str:
    error_count, count, *_ = rates.get("bpcer", (0, 0))
    total = _format_count(error_count + unscored_count, count + unscored_count)
    detail = f" ({error_count} as attacks, {unscored_count} rejected)" if unscored_count else ""
    return f"refused {total} of bona fide samples{detail}"


def _make_negative_verdict(actions: list[str]) -> Verdict:
    return Verdict(False, "\n  ".join(["Not ready.", *actions]))


def _format_species(name: str) -> str:
    return "attacks" if name == DEFAULT_SPECIES else f"{name} attacks"


def _format_count(error_count: int, count: int) -> str:
    return f"{error_count / count:.1%} ({error_count} of {count})"


def _join_words(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
