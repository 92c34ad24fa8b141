"""``fvbsif info``"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .models import MODEL_PATH, format_rejected_files, load_detector, print_lines
from .options import optimize_imports

if TYPE_CHECKING:
    from ..detector import Detector


@click.command()
@click.argument("model", type=MODEL_PATH)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def info(model: Path, as_json: bool) -> None:
    """Describe a model: its method, data, threshold, expected error rates and versions."""
    with optimize_imports():
        from ..training.verdict import make_verdict

        detector = load_detector(model)

    try:
        verdict = make_verdict(detector.calibration_, detector.provenance_)
        text = "\n".join([*_iter_lines(detector), "", verdict.text])
        description = {
            "method": detector.method_.name,
            "blocks": [block.name for block in detector.method_.blocks_],
            "calibration": asdict(detector.calibration_),
            "provenance": detector.provenance_,
            "is_ready": verdict.is_ready,
            "verdict": verdict.text,
        }
        print_lines(json.dumps(description) if as_json else text)
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(
            f"The description in the model '{model}' is corrupt: {error!r}."
        ) from error


def _iter_lines(detector: "Detector") -> Iterator[str]:
    from ..training.error_rates import format_error_rates
    from ..training.provenance import BONAFIDE_LABEL

    method, provenance = detector.method_, detector.provenance_
    label_counts = provenance.get("samples", {})
    # Other values are the arrays of a filter set or a network.
    options = {
        name: value if isinstance(value, str | float | int | tuple | list) else "(embedded)"
        for name, value in (method.options or {}).items()
    }
    fields = {
        "Method": f"{method.name} ({', '.join(block.name for block in method.blocks_)})",
        "Options": None if method.options is None else _join_items("{0}={1}", options) or "none",
        "Data": provenance.get("data"),
        "Samples": _join_items("{1} {0}", label_counts),
        "Species": ", ".join(sorted(label_counts.keys() - {BONAFIDE_LABEL})) or "none",
        "Subjects": provenance.get("subjects"),
        "Frame size": "x".join(map(str, provenance.get("frame_size") or ())),
        "Versions": _join_items("{0} {1}", provenance.get("versions", {})),
        "Training": provenance.get("rejected"),
    }
    yield from (f"{name:<11}{value or 'unknown'}" for name, value in fields.items())
    yield from format_rejected_files(
        (f"{item['group']} {item['name'] or item['index']}", item["status"])
        for item in provenance.get("rejected_files", ())
    )
    yield f"\n{detector.calibration_}"
    if eval_rates := provenance.get("eval"):
        yield f"On the eval group: {format_error_rates(eval_rates)}"


def _join_items(template: str, values: Mapping[str, Any]) -> str:
    return ", ".join(template.format(*item) for item in values.items())
