"""The description of the training data that a model file stores. It contains no path."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from .._utils.files import shorten_text
from .._utils.samples import format_status_counts
from ..types import Entry, SampleMetadata

#: The key of bona fide samples among those of the species.
BONAFIDE_LABEL = "bona fide"


def summarize_training_data(
    groups: Mapping[str, tuple[Sequence[Entry], Sequence[SampleMetadata]]],
) -> dict[str, Any]:
    """Summarize the entries and statuses of ``train``, and of ``dev`` if it set the threshold."""
    train, train_samples = groups["train"]
    frame_sizes = Counter(item.frame_size for item in train_samples if not item.is_rejected)
    frame_size = frame_sizes.most_common(1)[0][0] if frame_sizes else None
    held_out = zip(*groups.get("dev", groups["train"]), strict=True)
    scored_subjects = {entry.subject for entry, sample in held_out if not sample.is_rejected}
    return {
        "samples": count_labels(train),
        "subjects": len({entry.subject for entry in train} - {None}),
        "rejected": format_status_counts(train_samples),
        "frame_size": frame_size and list(frame_size),
        "calibration_group": "dev" if "dev" in groups else "train",
        "calibration_subjects": len(scored_subjects - {None}),
        "rejected_files": [
            item for name, group in groups.items() for item in list_rejected_files(name, *group)
        ],
    }


def count_labels(entries: Sequence[Entry]) -> dict[str, int]:
    """Return the number of bona fide samples, and of each species."""
    return dict(Counter(entry.attack_type or BONAFIDE_LABEL for entry in entries))


def list_rejected_files(
    group: str, entries: Sequence[Entry], samples: Sequence[SampleMetadata]
) -> list[dict[str, Any]]:
    """Return a record of each rejected sample, with its file name but not its directory."""
    return [
        {
            "group": group,
            "index": index,
            "name": shorten_text(entry.path.name) if entry.is_file else None,
            "label": entry.attack_type or BONAFIDE_LABEL,
            "status": sample.status,
        }
        for index, (entry, sample) in enumerate(zip(entries, samples, strict=True))
        if sample.is_rejected
    ]
