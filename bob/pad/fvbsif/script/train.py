"""``fvbsif train``"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .console import show_progress
from .models import format_rejected_files, print_lines
from .options import jobs_option, read_method, settings_option
from .outputs import OUTPUT_FILE, validate_output

if TYPE_CHECKING:
    from ..types import Entry

_MODEL_SUFFIXES = (".model", ".fvbsif", "")
_MAX_LISTED_SUBJECTS = 4


def _parse_rate(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> float | None:
    if text is None:
        return None
    is_percent = text.strip().endswith("%")
    number = click.FLOAT(text.strip().removesuffix("%"))
    # Without a percent sign, 0.5 or 1 is more likely a percentage than a fraction.
    if not 0 <= number < (100 if is_percent else 0.2):
        raise click.BadParameter(f"expected a percentage with its sign, such as 1%, got '{text}'.")
    return number / 100 if is_percent else number


@click.command()
@click.argument("data")
@click.option(
    "-o",
    "--output",
    type=OUTPUT_FILE,
    help="The model file to write. Required, unless the method cannot be serialized.",
)
@click.option(
    "-m",
    "--method",
    "method_name",
    default="fvbsif-fusion",
    show_default=True,
    help="fvbsif-fusion, fvbsif-mobile, fvbsif, bsif-cepstrum, bsif-cepstrum-iris, lbp, "
    "colour-lbp, or a FILE.py that defines `method`.",
)
@click.option(
    "--apcer",
    metavar="RATE",
    callback=_parse_rate,
    help="Set the threshold at this APCER, such as 1%.  [default: at the D-EER]",
)
@settings_option
@jobs_option
def train(
    data: str,
    output: Path | None,
    method_name: str,
    apcer: float | None,
    settings: dict[str, Any],
    jobs: int | None,
) -> None:
    """Train a detector and select its threshold, and say whether it is ready for use.

    DATA is a directory that contains bonafide/ and attack/SPECIES/, a CSV list with the columns
    filename and attack_type, or a database such as nuaa or nuaa:official. It must have real
    attacks.
    """
    from .._utils.estimator import RESOURCE_PARAMETERS
    from .._utils.parallel import ParallelExecutor
    from .._utils.samples import format_status_counts
    from ..database.pad_database import read_dataset
    from ..detector import Detector
    from ..presets import make_method
    from ..serialization import get_serialization_error
    from ..training.error_rates import format_error_rates, measure_error_rates
    from ..training.provenance import list_rejected_files
    from ..training.trainer import Trainer
    from ..training.verdict import make_verdict
    from ..types import GROUPS

    method = make_method(read_method(method_name), **settings)
    serialization_error = get_serialization_error(method)
    if output and serialization_error:
        raise ValueError(
            f"No model file can be written: {serialization_error}. Omit -o to train for the error "
            "rates alone, or keep the trained Detector in your own program."
        )
    if not (output or serialization_error):
        raise click.UsageError("Missing option '-o' / '--output'.")
    title, entries = read_dataset(data)
    if output:
        option_files = [settings.get(name, "") for name in RESOURCE_PARAMETERS]
        input_paths = [data, method_name, *option_files, *(entry.path for entry in entries)]
        validate_output(output, input_paths, replaceable_suffixes=_MODEL_SUFFIXES)
    else:
        click.echo(f"No model file will be written: {serialization_error}.", err=True)
    method = method.resolve_resources()  # After the validation, as it may download a network.

    print_lines(_format_label_counts(entries), err=True)
    train_entries, dev_entries, eval_entries = (
        [entry for entry in entries if (entry.group or "train") == group] for group in GROUPS
    )
    trainer = Trainer(ParallelExecutor(jobs, track_progress=show_progress))
    detector = Detector.from_entries(
        method, train_entries, dev_entries, apcer=apcer, trainer=trainer, data_name=title
    )
    if output:
        detector.save(output)
    provenance = detector.provenance_
    print_lines(f"Trained {method_name} on {title}: {provenance['rejected']}")
    _print_rejected_files(provenance, "train", train_entries)
    print_lines(detector.calibration_)
    _print_rejected_files(provenance, "dev", dev_entries)
    if eval_entries:
        predictions = trainer.score(detector.method_, eval_entries, "eval")
        scores = [prediction.score for prediction in predictions]
        rates = measure_error_rates(eval_entries, scores, detector.threshold_)
        status_counts = format_status_counts(predictions)
        provenance["eval"] = rates
        provenance["rejected_files"] += list_rejected_files("eval", eval_entries, predictions)
        print_lines(f"On the eval group, {status_counts}: {format_error_rates(rates)}")
        _print_rejected_files(provenance, "eval", eval_entries)
        if output:
            detector.save(output)  # Again, so that `info` gives the same verdict.
    if output:
        click.echo(f"Wrote {output}")
    print_lines(f"\n{make_verdict(detector.calibration_, provenance).text}")


def _print_rejected_files(provenance: dict[str, Any], group: str, entries: "list[Entry]") -> None:
    items = [item for item in provenance["rejected_files"] if item["group"] == group]
    if lines := format_rejected_files((entries[i["index"]].path, i["status"]) for i in items):
        click.echo("\n".join([f"Rejected in {group}:", *lines]))


def _format_label_counts(entries: "list[Entry]") -> str:
    """Summarize the classes and subjects, so that a misread layout is visible before training."""
    from ..training.provenance import count_labels

    label_counts = Counter(count_labels(entries)).most_common()
    labels_text = ", ".join(f"{count:,} {label}" for label, count in label_counts)
    subjects = sorted({entry.subject for entry in entries if entry.subject is not None})
    if not subjects:
        return f"Found {labels_text}; no subjects"
    examples = subjects[:_MAX_LISTED_SUBJECTS] + ["..."] * (len(subjects) > _MAX_LISTED_SUBJECTS)
    return f"Found {labels_text}; {len(subjects)} subjects ({', '.join(examples)})"
