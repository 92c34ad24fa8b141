"""Entries from a directory tree, labelled by the names of their parent directories."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from ...types import DEFAULT_SPECIES, Entry
from ..media_files import list_media_files
from .labels import (
    ATTACK_WORDS,
    BONAFIDE_WORDS,
    GROUPS_BY_WORD,
    has_bonafide_word,
    normalize_text,
    normalize_word,
)

logger = logging.getLogger(__name__)


# The names of class directories, and whether each is bona fide.
_CLASSES_BY_WORD = {
    word + plural: word in BONAFIDE_WORDS
    for word in BONAFIDE_WORDS | ATTACK_WORDS
    for plural in ("", "s")
}
# Longer words come first, so that `training` is not matched as `train`.
_GROUP_WORD = re.compile("|".join(sorted(GROUPS_BY_WORD, key=len, reverse=True)))

#: Species, subject and group.
Labels = tuple[str | None, str | None, str | None]


class _ParsedDirectory(NamedTuple):
    """A relative path without its group directories, split at its class directory."""

    path: str
    groups: set[str]
    parents: tuple[str, ...]
    is_bonafide: bool
    children: tuple[str, ...]


def read_directory(root: Path, *, labelled: bool) -> list[Entry]:
    """Read a directory. Unless ``labelled``, ambiguous labels are omitted with a warning."""
    directories_by_file = {name: os.path.dirname(name) for name in list_media_files(root)}
    if not directories_by_file:
        raise ValueError(f"There are no photos or videos under '{root}'.")
    directories = dict.fromkeys(directories_by_file.values())
    has_classes = not _collect_words(directories).isdisjoint(_CLASSES_BY_WORD)
    root_name = os.path.basename(os.path.abspath(root))
    if not has_classes and normalize_word(root_name) in _CLASSES_BY_WORD:
        directories_by_file = {
            name: os.path.dirname(f"{root_name}/{name}") for name in directories_by_file
        }
        has_classes = True
    labels: dict[str, Labels] = {}
    if labelled or has_classes:
        labels = _read_labels(root, list(directories_by_file.values()), labelled)
    return [
        Entry(name, root / name, *labels[directory])
        if directory in labels
        else Entry(name, root / name, labelled=False)
        for name, directory in directories_by_file.items()
    ]


def _read_labels(root: Path, directories: list[str], labelled: bool) -> dict[str, Labels]:
    """Return the labels by directory. ``directories`` has one item per file."""

    def report_error(error: ValueError, consequence: str) -> None:
        if labelled:
            raise ValueError(f"In '{root}': {error}") from None
        logger.warning("In '%s': %s %s", root, error, consequence)

    groups_by_word = _find_group_words(_collect_words(set(directories)))
    parsed_directories, errors = [], {}
    for directory in dict.fromkeys(directories):
        try:
            parsed_directories.append(_parse_directory(directory, groups_by_word))
        except ValueError as error:
            errors[directory] = error
    if errors:
        file_count = sum(directory in errors for directory in directories)
        first_error = next(iter(errors.values()))
        report_error(first_error, f"Files without a class: {file_count} of {len(directories)}.")
    try:
        _validate_groups(parsed_directories)
        return _infer_layout(parsed_directories)
    except ValueError as error:
        report_error(error, "The classes are kept, without species and subjects.")
    return {
        parsed.path: (None if parsed.is_bonafide else DEFAULT_SPECIES, None, None)
        for parsed in parsed_directories
    }


def _collect_words(directories: Iterable[str]) -> set[str]:
    return {normalize_word(name) for directory in directories for name in directory.split("/")}


def _find_group_words(words: set[str]) -> dict[str, str]:
    """Return the group of each normalized directory name that denotes one.

    If no name is a plain group word, names such as ``Faces_training`` and ``Faces_test`` are
    groups, as they differ only in the group that they name. A single ``Dev Patel`` is not.
    """
    if not words.isdisjoint(GROUPS_BY_WORD):
        return GROUPS_BY_WORD
    groups_by_affix: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for word in sorted(words):
        for match in _GROUP_WORD.finditer(word):
            prefix = word[: match.start()].lstrip("0123456789")  # As in 1_train and 2_test.
            groups_by_affix[prefix, word[match.end() :]][word] = GROUPS_BY_WORD[match[0]]
    return {
        word: group
        for groups in groups_by_affix.values()
        if len(set(groups.values())) > 1
        for word, group in groups.items()
    }


def _parse_directory(path: str, groups_by_word: dict[str, str]) -> _ParsedDirectory:
    groups, names, levels_by_class = set(), [], {}
    for name in map(normalize_text, path.split("/")):
        if (word := normalize_word(name)) in groups_by_word:
            groups.add(groups_by_word[word])
            continue
        names.append(name)
        if word in _CLASSES_BY_WORD:
            levels_by_class[_CLASSES_BY_WORD[word]] = len(names) - 1
    if not levels_by_class:
        raise ValueError(
            f"the files in {repr(path) if path else 'the top directory'} have no class. Move them "
            "under bonafide/ (or real/, live/) or attack/<species>/ (or fake/, spoof/)."
        )
    is_bonafide, level = levels_by_class.popitem()
    children = tuple(names[level + 1 :])
    if levels_by_class or (not is_bonafide and children and has_bonafide_word(children[0])):
        raise ValueError(f"'{path}' is named both bona fide and attack. Move or rename it.")
    return _ParsedDirectory(path, groups, tuple(names[:level]), is_bonafide, children)


def _validate_groups(directories: list[_ParsedDirectory]) -> None:
    """Raise ValueError unless all directories are in exactly one group, or all in none."""
    grouped_path = next((directory.path for directory in directories if directory.groups), None)
    for directory in directories:
        if grouped_path and len(directory.groups) != 1:
            problem = "two groups" if directory.groups else f"no group, unlike '{grouped_path}'"
            raise ValueError(
                f"'{directory.path}' is in {problem}. Put every file under one of train/, dev/ "
                "and eval/, and rename any other directory that has a group's name, such as a "
                "subject called Dev."
            )


def _infer_layout(directories: list[_ParsedDirectory]) -> dict[str, Labels]:
    """Infer one layout for the whole tree, and raise ValueError if a directory does not fit it."""
    # A parent that all files share cannot be the subject.
    parent_levels = zip_longest(*(directory.parents for directory in directories))
    varying_levels = [level for level, names in enumerate(parent_levels) if len(set(names)) > 1]
    first_children = [(item.is_bonafide, item.children[0]) for item in directories if item.children]
    subject_patterns = {_mask_digits(name) for is_bonafide, name in first_children if is_bonafide}
    is_subject_first = any(
        _mask_digits(name) in subject_patterns
        for is_bonafide, name in first_children
        if not is_bonafide
    )

    labels = {}
    for path, groups, parents, is_bonafide, children in directories:
        first, second = (*children, None, None)[:2]
        species, subject = (second, first) if is_bonafide or is_subject_first else (first, second)
        if varying_levels:
            if subject or len(varying_levels) > 1 or len(parents) <= varying_levels[0]:
                raise ValueError(
                    f"the subject of '{path}' is ambiguous. Use <subject>/<class>/ or "
                    "<class>/.../<subject>/ throughout, or name the subjects in a CSV list."
                )
            subject = parents[varying_levels[0]]
        if not (is_bonafide or _matches_layout(children, subject_patterns, is_subject_first)):
            raise ValueError(
                f"the species of '{path}' is ambiguous. Use attack/<species>/<subject>/ "
                "throughout, with a word for the species, or name the subjects in a CSV list."
            )
        species = None if is_bonafide else species or DEFAULT_SPECIES
        labels[path] = species, subject, min(groups, default=None)
    return labels


def _matches_layout(
    children: tuple[str, ...], subject_patterns: set[str], is_subject_first: bool
) -> bool:
    """Return whether the children of an attack directory have the subject at the expected level."""
    if not children:
        return True
    is_subject = [_mask_digits(name) in subject_patterns for name in (*children, "")]
    if is_subject_first:
        return is_subject[0] and not is_subject[1]
    return is_subject[1] or not (any(is_subject) or children[0].isdigit())


def _mask_digits(name: str) -> str:
    """Map names with the same numbering, such as ``s01`` and ``S27``, to one pattern."""
    return re.sub(r"\d", "0", name.casefold())
