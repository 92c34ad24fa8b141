"""Score directories of other runs, such as those of Bob's baselines, as rows of a comparison."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..bob_adapter.run_description import flatten_parameters
from ..detector import Detector
from ..evaluation.manifest import BOB_PLAN, MODEL_NAME, read_run_manifest
from ..evaluation.score_files import ScoreFile, read_score_file
from ..evaluation.score_rows import normalize_key
from ..evaluation.scores import make_score_table
from ..evaluation.systems import DEFAULT_GROUP, find_systems
from .methods import SEED_PARAMETERS
from .results import make_record
from .splits import DataSplit

# Bob's baselines write no row for a sample without a face. More gaps mean another protocol.
_MIN_MATCHED_FRACTION = 0.9


class _ExternalRun(NamedTuple):
    name: str
    spec: str
    file: ScoreFile
    dev_file: ScoreFile | None
    #: Its manifest, or the keys that its model file supplies; empty if it has neither.
    manifest: dict[str, Any]
    #: True if ``NAME=`` precedes this run's own directory.
    is_named_singly: bool


def read_external_results(
    specs: Sequence[str], splits: Sequence[DataSplit]
) -> list[dict[str, Any]]:
    """Return a record for each run under each ``[NAME=]DIRECTORY``, on the split that it scored."""
    index_keys = cache(_index_keys)
    matches: dict[tuple[str, Path], tuple[_ExternalRun, DataSplit, np.ndarray]] = {}
    specs_by_row: dict[tuple[str, str], str] = {}
    for run in (run for spec in specs for run in _iter_runs(spec)):
        if (key := (run.name, run.file.path.resolve())) not in matches:
            matches[key] = _, split, _ = run, *_find_split(run, splits, index_keys)
            other = specs_by_row.setdefault((run.name, split.title), run.spec)
            if other != run.spec and not run.spec.startswith(f"{run.name}="):
                raise ValueError(
                    f"'{other}' and '{run.spec}' both contain {run.name} on {split.title}. Write "
                    "NAME=DIRECTORY for each, with one name only if they are seeds of one method."
                )
    records = []
    for run, split, scores in matches.values():
        name, notes = _separate_settings(run, split, [m[:2] for m in matches.values()])
        if missing_count := np.isnan(scores).sum():
            notes.append(f"There is no row for {missing_count} eval samples; they are rejected.")
        if "protocol" not in run.manifest:
            notes.append("Its labels match this protocol, but no file states its training data.")
        samples = make_score_table(split.select_group("eval"), scores)
        file = replace(run.file, samples=samples, notes=(*run.file.notes, *notes))
        seed, aliases = run.manifest.get("seed"), [s for s in splits if s.title == split.title]
        records += [make_record(alias, name, seed, file, run.dev_file) for alias in aliases]
    return records


def _iter_runs(spec: str) -> Iterator[_ExternalRun]:
    name, equals_sign, text = spec.partition("=")
    if not equals_sign or Path(spec).expanduser().exists():
        name, text = "", spec
    if not (text and (directory := Path(text).expanduser()).exists()):
        raise FileNotFoundError(f"There is no score directory '{text}'.")
    for system in (systems := find_systems([directory])):
        if not (path := system.files.get("eval") or system.files.get(DEFAULT_GROUP)):
            raise ValueError(f"'{directory}' has no eval scores for {system.name}.")
        manifest = read_run_manifest(path.parent)
        default_name = manifest.get("name", path.resolve().parents[1].name)
        default_name += "".join(f" {k}={v}" for k, v in manifest.get("variant", {}).items())
        has_method_name = manifest and manifest.get("plan") != BOB_PLAN
        yield _ExternalRun(
            name or (default_name if has_method_name else system.name),
            spec,
            read_score_file(path),
            read_score_file(system.files["dev"]) if "dev" in system.files else None,
            manifest or _read_model_fields(path.parent / MODEL_NAME),
            bool(name) and len(systems) == 1,
        )


def _read_model_fields(path: Path) -> dict[str, Any]:
    try:
        detector = Detector.load(path)
    except (OSError, ValueError):
        return {}
    data_name = detector.provenance_.get("data") or ""
    match = re.match(r"PadDatabase\(.*?, protocol='([^']*)'", data_name)
    manifest = {"parameters": flatten_parameters(detector.method_), "seed": detector.method_.seed}
    return manifest | ({"protocol": match[1]} if match else {})


def _separate_settings(
    run: _ExternalRun, split: DataSplit, matches: Sequence[tuple[_ExternalRun, DataSplit]]
) -> tuple[str, list[str]]:
    """Return a name that only runs with equal settings share, and a note if it is numbered."""
    peers = [(other, s) for other, s in matches if other.name == run.name]
    seeds = [other for other, other_split in peers if other_split is split]

    def get_settings(other: _ExternalRun) -> dict[str, Any]:
        manifest = other.manifest
        is_ambiguous = len(seeds) > 1 and not other.is_named_singly
        if "parameters" not in manifest:  # Only the user can tell that such runs are seeds.
            return {"unrecorded settings": other.file.path.parent.name} if is_ambiguous else {}
        parameters = manifest["parameters"].items()
        settings = {k: v for k, v in parameters if k.rpartition(".")[2] not in SEED_PARAMETERS}
        keys = ["fraction", "method_files", "code"]
        # Bob's config files may differ in the seed alone, or in the code of a user's own step.
        keys += ["config_files"] * (is_ambiguous and bool(manifest.get("model_error")))
        keys += ["samples"] * (len({seed.manifest.get("samples") for seed in seeds}) > 1)
        return settings | {key: manifest.get(key) for key in keys}

    variants = [get_settings(other) for other, _ in peers]
    variants = [item for index, item in enumerate(variants) if item not in variants[:index]]
    if len(variants) == 1:
        return run.name, []
    keys = {k for item in variants for k in item if any(v.get(k) != item[k] for v in variants)}
    return f"{run.name} #{variants.index(get_settings(run)) + 1}", [
        f"'{run.file.path.parent}' is not averaged with runs that differ in "
        f"{', '.join(sorted(keys)[:5])}."
    ]


def _find_split(
    run: _ExternalRun,
    splits: Sequence[DataSplit],
    index_keys: Callable[[DataSplit, str], dict[str, int]],
) -> tuple[DataSplit, np.ndarray]:
    """Return the smallest split that has the run's samples, and a score for each eval entry."""
    path, protocol = run.file.path, run.manifest.get("protocol")
    if not (candidates := {s.title: s for s in splits if protocol in (None, s.protocol)}):
        raise ValueError(
            f"'{path}' matches none of these protocols: its run used '{protocol}'. Add that "
            "protocol, or name only the directories of the others."
        )

    def align_scores(file: ScoreFile, split: DataSplit, group: str) -> np.ndarray | None:
        entries, indices = split.select_group(group), file.samples.key.map(index_keys(split, group))
        is_complete = len(indices) >= _MIN_MATCHED_FRACTION * len(entries)
        if indices.isna().any() or not (indices.is_unique and is_complete):
            return None
        if [entries[int(index)].is_bonafide for index in indices] != list(file.samples.is_bonafide):
            return None
        scores = np.full(len(entries), np.nan)
        scores[indices.to_numpy(int)] = file.samples.score
        return scores

    matches = [
        (split, scores)
        for split in candidates.values()
        if (scores := align_scores(run.file, split, "eval")) is not None
        # Bob's casia-fasd takes a dev group from train, where our protocol has none.
        if not (run.dev_file and split.select_group("dev"))
        or align_scores(run.dev_file, split, "dev") is not None
    ]
    matches.sort(key=lambda match: len(match[1]))
    if not matches:
        raise ValueError(
            f"'{path}' matches none of these protocols. Its eval and dev files must each contain "
            f"{_MIN_MATCHED_FRACTION:.0%} of that group's samples under the same test_label and "
            "class, each once, and no others. Check that its run had the same data and --fraction."
        )
    if len(matches) > 1 and len(matches[0][1]) == len(matches[1][1]):
        raise ValueError(
            f"'{path}' matches both {matches[0][0].title} and {matches[1][0].title}, and records "
            "no protocol. Compare on one of them at a time."
        )
    return matches[0]


def _index_keys(split: DataSplit, group: str) -> dict[str, int]:
    """Index a group's samples by key. Bob's own databases omit our prefix, or the suffix."""
    keys = [normalize_key(entry.key) for entry in split.select_group(group)]
    unprefixed = [key.partition("/")[2] for key in keys]
    forms = [os.path.splitext(key)[0] for key in (*unprefixed, *keys)] + unprefixed + keys
    return {form: index % len(keys) for index, form in enumerate(forms)}
