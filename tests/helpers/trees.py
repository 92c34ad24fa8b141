"""Generated directory trees in the layouts of the licensed databases.

The images are simulated. A tree's files are hard links to a few distinct recordings, so a
full-size tree takes seconds and megabytes::

    make_tree("replay-attack-local", root, size=(320, 240), frame_count=250)
    with configure_database("replay-attack-local", root):
        database = open_database("replay-attack-local")
"""

import csv
import json
import os
import sys
import tarfile
import tempfile
import tomllib
from collections import defaultdict
from contextlib import contextmanager
from itertools import cycle, islice, product
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from bob.pad.fvbsif.database import simulate
from bob.pad.fvbsif.database.catalog import SOURCES
from bob.pad.fvbsif.database.layout import _flatten_tables
from helpers.decoding import encode_rotated_video

SIW_M_SPECIES = (
    "Makeup_Cosmetic", "Makeup_Impersonation", "Makeup_Obfuscation", "Mannequin", "Mask_HalfMask",
    "Mask_PaperMask", "Mask_TransparentMask", "Paper", "Partial_Eye", "Partial_FunnyeyeGlasses",
    "Partial_Mouth", "Partial_PaperGlasses", "Replay", "Silicone",
)  # fmt: skip
CODECS = {"replay-attack-local": "mjpeg", "casia-fasd-local": "mpeg4", "oulu-npu-local": "mjpeg"}


class Row(NamedTuple):
    filename: str
    group: str = ""
    subject: str = ""
    attack_type: str = ""


def read_reference_list(shared_directory, name):
    """Return the real file list of the database ``name``, as dictionaries."""
    path = shared_directory / "lists" / f"{name.removesuffix('-local')}.csv"
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def convert_to_rows(records):
    return [Row(*(record[field] for field in Row._fields)) for record in records]


def _list_replay_clients(*counts):
    """Return the directory, group and number of each client, for ``counts`` clients per group."""
    splits = zip(("train", "devel", "test"), ("train", "dev", "eval"), counts, strict=True)
    clients = [(directory, group) for directory, group, count in splits for _ in range(count)]
    return [(*client, number) for number, client in enumerate(clients, start=1)]


def _iter_replay_attack_rows():
    attacks = [("print", "highdef", "photo")]
    attacks += [(d, d, medium) for d in ("mobile", "highdef") for medium in ("photo", "video")]
    for (directory, group, client), light in product(
        _list_replay_clients(15, 15, 20), ("adverse", "controlled")
    ):
        prefix = f"client{client:03d}_session01"
        for capture in 1, 2:
            filename = f"{directory}/real/{prefix}_webcam_authenticate_{light}_{capture}.mov"
            yield Row(filename, group, str(client))
        for support, (species, camera, medium) in product(("fixed", "hand"), attacks):
            stem = f"attack_{species}_{prefix}_{camera}_{medium}_{light}"
            yield Row(f"{directory}/attack/{support}/{stem}.mov", group, str(client), species)


def _iter_replay_mobile_rows():
    attacks = [("mattescreen", "fixed", "photo"), ("mattescreen", "fixed", "video")]
    attacks += [("print", "fixed", "photo"), ("print", "hand", "photo")]
    for (directory, group, client), device in product(
        _list_replay_clients(12, 16, 12), ("mobile", "tablet")
    ):
        prefix = f"client{client:03d}"
        if client < 40:  # One client of the real test group has no bona fide videos either.
            for light in "adverse", "controlled", "diffuse", "direct", "lateral":
                filename = f"{directory}/real/{prefix}_session02_authenticate_{device}_{light}.mov"
                yield Row(filename, group, str(client))
        for (species, support, medium), light in product(attacks, ("lightoff", "lighton")):
            stem = f"attack_{prefix}_session01_{species}_{support}_{device}_{medium}_{light}"
            yield Row(f"{directory}/attack/{stem}.mov", group, str(client), species)


def _iter_casia_fasd_rows():
    stems = {"": "1 2 HR_1", "warped": "3 4 HR_2", "cut": "5 6 HR_3", "video": "7 8 HR_4"}
    for subject, species in product(range(1, 51), stems):
        group = "train" if subject <= 20 else "eval"
        directory = f"train_release/{subject}" if subject <= 20 else f"test_release/{subject - 20}"
        for stem in stems[species].split():
            yield Row(f"{directory}/{stem}.avi", group, str(subject), species)


def _iter_msu_mfsd_rows():
    train_subjects = (2, 3, 5, 6, 7, 8, 9, 11, 12, 21, 22, 34, 53, 54, 55)
    eval_subjects = (1, 13, 14, 23, 24, 26, 28, 29, 30, 32, 33, 35, 36, 37, 39, 42, 48, 49, 50, 51)
    for subject, (camera, suffix) in product(
        train_subjects + eval_subjects, (("android", "mp4"), ("laptop", "mov"))
    ):
        group = "train" if subject in train_subjects else "eval"
        prefix = f"client{subject:03d}_{camera}_SD"
        yield Row(f"real/real_{prefix}_scene01.{suffix}", group, str(subject))
        for species in "ipad_video", "iphone_video", "printed_photo":
            filename = f"attack/attack_{prefix}_{species}_scene01.{suffix}"
            yield Row(filename, group, str(subject), species)


def _iter_fapa_rows():
    for number, category, action in product(range(32), range(5), range(2)):
        subject, prefix = f"p{number:02d}", f"test dataset/p{number:02d}_{category}{action}"
        group = "train" if number % 2 == 0 else "dev" if number % 4 == 1 else "eval"
        species = ("plain", "bezel", "dim", "glare")[number // 8]
        yield Row(f"{prefix}_0.mp4", group, subject)
        yield Row(f"{prefix}_{number // 8 + 1}.mp4", group, subject, species)


def _iter_oulu_npu_rows():
    attack_types = "", "print", "print", "video_replay", "video_replay"
    for user, phone, session, (access_type, species) in product(
        range(1, 56), range(1, 7), (1, 2, 3), enumerate(attack_types, start=1)
    ):
        directory = "Train" if user <= 20 else "Dev" if user <= 35 else "Test"
        filename = f"{directory}_files/{phone}_{session}_{user:02d}_{access_type}.avi"
        yield Row(filename, directory.lower().replace("test", "eval"), f"{user:02d}", species)


def _iter_siw_rows():
    """Each subject has the same captures, until the group's count is reached."""
    splits = (
        ("Train", "train", range(31, 111), {"live": 636, "spoof": 1504}),
        ("Train", "dev", (3, 6, 7, 11, 14, 16, 17, 22, 28, 30), {"live": 78, "spoof": 198}),
        ("Test", "eval", range(111, 186), {"live": 599, "spoof": 1454}),
    )
    replays = [f"{s}-3-{m}-{n}" for s, m, n in product("12", "1234", "12")]
    captures = {
        "live": [f"{s}-1-{m}-{n}" for s, m, n in product("12", repeat=3)],
        "spoof": replays + [f"1-2-{m}-{n}" for m, n in product("12", repeat=2)],
    }
    for directory, group, subjects, counts in splits:
        for label, count in counts.items():
            for number, capture in islice(product(subjects, captures[label]), count):
                subject, suffix = f"{number:03d}", "mov" if number % 9 else "mp4"
                filename = f"{directory}/{label}/{subject}/{subject}-{capture}.{suffix}"
                yield Row(
                    filename, group, subject, {"2": "print", "3": "replay"}.get(capture[2], "")
                )


def _iter_siw_m_rows():
    yield from (Row(f"Live/Live_{number}.mov") for number in range(1, 786))
    for number, species in zip(range(1, 916), cycle(SIW_M_SPECIES)):
        yield Row(f"Spoof/{species}/{species}_{number}.mov", attack_type=species)


def _iter_atvs_fir_rows():
    for user, eye, session, capture in product(range(1, 51), "lr", (1, 2), range(1, 5)):
        group = "train" if (user, eye) <= (13, "l") else "eval"
        stem = f"u{user:04d}s{session:04d}_ir_{eye}_{capture:04d}"
        for directory, species in ("REAL", ""), ("FAKE", "print"):
            yield Row(f"{directory}/u{user:04d}/{stem}.bmp", group, str(user), species)


LAYOUTS = {
    "replay-attack-local": _iter_replay_attack_rows,
    "replay-mobile-local": _iter_replay_mobile_rows,
    "casia-fasd-local": _iter_casia_fasd_rows,
    "msu-mfsd": _iter_msu_mfsd_rows,
    "oulu-npu-local": _iter_oulu_npu_rows,
    "siw": _iter_siw_rows,
    "siw-m": _iter_siw_m_rows,
    "atvs-fir": _iter_atvs_fir_rows,
    "fapa": _iter_fapa_rows,
}


def list_rows(name):
    """Return a complete file list with the real counts, though not the real subject numbers."""
    return list(LAYOUTS[name]())


def list_enrolment_rows(name):
    """Return the enrolment videos that match ``list_rows`` of either REPLAY database."""
    if name == "replay-attack-local":
        counts, suffixes = (15, 15, 20), ["webcam_enroll_adverse", "webcam_enroll_controlled"]
    else:
        counts = 12, 16, 12
        suffixes = [f"enroll_{d}_light{s}" for d in ("mobile", "tablet") for s in ("off", "on")]
    return [
        Row(f"enroll/{directory}/client{client:03d}_session01_{suffix}.mov", group, str(client))
        for (directory, group, client), suffix in product(_list_replay_clients(*counts), suffixes)
    ]


def subsample_rows(rows, count):
    """Keep ``count`` evenly spaced rows of each group and species."""
    strata = defaultdict(list)
    for row in rows:
        strata[row.group, row.attack_type].append(row)
    return [
        stratum[index]
        for stratum in strata.values()
        for index in np.unique(np.linspace(0, len(stratum) - 1, count).round().astype(int))
    ]


def touch_tree(root, rows):
    """Create empty files, which suffice for everything but decoding."""
    for row in rows:
        _make_parents(root / row.filename).touch()
    return root


def make_tree(
    name, root, *, rows=None, count=None, size=None, face_width=80, frame_count=4, recording_count=2
):
    """Write the database ``name`` with its containers, rotation and box files. Return boxes by row.

    ``rows`` defaults to a complete list, and ``count`` subsamples it per group and species (which
    needs ``allow_incomplete``). ``size`` is the upright width and height. ``recording_count`` is
    the number of distinct files per group and format.
    """
    rows = list_rows(name) if rows is None else rows
    rows = subsample_rows(rows, count) if count else rows
    size = size or ((240, 320) if name == "replay-mobile-local" else (320, 240))
    root.mkdir(parents=True, exist_ok=True)
    recordings, use_counts, boxes = {}, defaultdict(int), {}
    for row in rows:
        path = _make_parents(root / row.filename)
        simulator, rotation = _select_simulator(row), _get_rotation(name, row)
        # No recording is shared between groups.
        variant = simulator, path.suffix, rotation, row.group
        person = use_counts[variant] % recording_count
        use_counts[variant] += 1
        if (variant, person) in recordings:
            original_path, bbox = recordings[variant, person]
            os.link(original_path, path)
        else:
            rng = np.random.default_rng(len(recordings))
            image, bbox = _make_image(path.suffix, person, rng, size, face_width)
            image = simulator(image, rng) if simulator else image
            _write_recording(name, path, image, rng, rotation, frame_count)
            recordings[variant, person] = path, bbox
        boxes[row] = bbox
        _write_box_file(name, root, row, bbox, size, frame_count)
    return boxes


def get_box_path(name, root, row):
    """Return the path of a video's box file, or None if the database supplies none."""
    if name == "oulu-npu-local":
        return (root / row.filename).with_suffix(".txt")
    directory = {
        "replay-attack-local": "face-locations",
        "replay-mobile-local": "faceloc/rect",
        "msu-mfsd": "",
    }.get(name)
    return None if directory is None else (root / directory / row.filename).with_suffix(".face")


@contextmanager
def configure_database(name, root, *, allow_incomplete=False):
    """Set the database's directory in Bob's settings, which must be private to the tests."""
    path = Path(os.environ["XDG_CONFIG_HOME"], "bobrc.toml")
    previous_content = path.read_text() if path.exists() else ""
    settings = dict(_flatten_tables(tomllib.loads(previous_content)))
    settings[f"bob.db.{SOURCES[name].setting_name}.directory"] = str(root)
    settings[f"bob.db.{SOURCES[name].setting_name}.allow_incomplete"] = allow_incomplete
    _make_parents(path)
    lines = (
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items()
    )
    path.write_text("".join(lines))
    try:
        yield
    finally:
        path.write_text(previous_content)


def open_tree(name, root, protocol=None, **options):
    """Return the database at ``root`` with its entries read, so that it outlives the setting."""
    from bob.pad.fvbsif.database import open_database

    with configure_database(name, root, **options):
        database = open_database(f"{name}:{protocol}" if protocol else name)
        database.entries()
    return database


def read_scores(directory):
    """Return the rows of each score file of a run, by group."""
    return {
        path.stem.removeprefix("scores-"): list(csv.DictReader(path.read_text().splitlines()))
        for path in sorted(Path(directory).glob("scores-*.csv"))
    }


def parse_bbox(score_row):
    return tuple(map(int, score_row["box"].lstrip("'").split()))


def _make_parents(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _select_simulator(row):
    if not row.attack_type:
        return None
    is_paper = any(part in row.attack_type.lower() for part in ("print", "paper", "warp", "cut"))
    return simulate.simulate_print if is_paper else simulate.simulate_screen


def _get_rotation(name, row):
    if name == "replay-mobile-local":
        return -90 if "_tablet_" in row.filename else 90
    upside_down_prefixes = [f"real_client{n:03d}_android" for n in (3, 5, 6, 7, 8, 9)]
    return 180 if any(prefix in row.filename for prefix in upside_down_prefixes) else 0


def _make_image(suffix, person, rng, size, face_width):
    if suffix == ".bmp":
        return _make_eye_image(rng, size), None
    image, bbox = simulate.make_scene(person, rng, size=size, face_width=face_width)
    # Off centre, so that a wrongly mirrored box misses the face.
    shift = int(face_width / 3)
    return np.roll(image, -shift, axis=1), tuple(map(round, (bbox[0] - shift, *bbox[1:])))


def _make_eye_image(rng, size):
    texture = cv2.GaussianBlur(rng.normal(0, 40, size[::-1]), (0, 0), 1.2)
    y, x = np.indices(texture.shape)
    radius = np.hypot(x - size[0] / 2, y - size[1] / 2) / min(size)
    grey = np.select([radius < 0.1, radius < 0.3], [20, 100 + 2 * texture], 180 + texture / 2)
    return np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3)


def _write_recording(name, path, image, rng, rotation, frame_count):
    if path.suffix in (".bmp", ".jpg"):
        Image.fromarray(image).convert("L" if path.suffix == ".bmp" else "RGB").save(path)
        return
    distinct_frames = simulate.simulate_frames(image, rng, min(frame_count, 25))
    frames = islice(cycle(distinct_frames), frame_count)
    if rotation:
        encode_rotated_video(path, frames, rotation, options={"preset": "ultrafast"})
    else:
        simulate.write_video(path, frames, codec=CODECS.get(name, "libx264"))


def _write_box_file(name, root, row, bbox, size, frame_count):
    path = get_box_path(name, root, row)
    if path is None:
        return
    x, y, w, h = bbox
    if name == "replay-attack-local":
        template = f"{{}} {x} {y} {w} {h}\n"
    elif name == "replay-mobile-local":
        template = f"{size[0] - x - w if '_tablet_' in row.filename else x} {y} {w} {h}\n"
    elif name == "oulu-npu-local":
        template = "{}," + f"{x + 0.31 * w},{y + 0.39 * w},{x + 0.69 * w},{y + 0.39 * w}\n"
    else:
        eyes = f"{x + 0.3 * w:.2f}, {y + 0.4 * h:.2f}, {x + 0.7 * w:.2f}, {y + 0.4 * h:.2f}"
        template = f"{{}}, {x}, {y}, {x + w}, {y + h}, {eyes}\n"
    _make_parents(path).write_text("".join(map(template.format, range(frame_count))))


def write_stock_archives(name, directory, boxes, *, size=(240, 320), frame_count=4, unannotated=()):
    """Write substitutes for the two archives that bob.pad.face downloads for the database ``name``.

    ``boxes`` is the result of ``make_tree``. ``size`` only affects REPLAY-MOBILE's mirroring.
    """
    stock_name = name.removesuffix("-local").replace("oulu-npu", "oulunpu")
    protocol = "Protocol_1" if stock_name == "oulunpu" else "grandtest"
    lists = defaultdict(lambda: "filename,subject,attack_type,should_flip\n")
    annotations = {}
    for row, (x, y, w, h) in boxes.items():
        # Bob mirrors the videos whose should_flip is False, and annotates the mirrored frames.
        is_mirrored = stock_name == "replay-mobile" and "_tablet_" in row.filename
        x = size[0] - x - w if is_mirrored else x
        species = "attack" if row.attack_type and stock_name == "replay-attack" else row.attack_type
        member = f"{stock_name.replace('fasd', 'fsd')}/{protocol}/{row.group}.csv"
        lists[member] += f"{row.filename},{row.subject},{species},{not is_mirrored}\n"
        points = {
            "topleft": (y, x),
            "bottomright": (y + h, x + w),
            "reye": (y + 0.4 * h, x + 0.3 * w),
            "leye": (y + 0.4 * h, x + 0.7 * w),
        }
        if row not in unannotated:
            member = str(Path(row.filename).with_suffix(".json"))
            annotations[member] = json.dumps(dict.fromkeys(range(frame_count), points))
    _write_archive(directory / f"pad-face-{stock_name}.tar.gz", lists)
    _write_archive(directory / f"annotations-{stock_name}-mtcnn.tar.gz", annotations)


def _write_archive(path, members):
    with (
        tempfile.TemporaryDirectory() as directory,
        tarfile.open(_make_parents(path), "w:gz") as archive,
    ):
        for member, text in members.items():
            _make_parents(Path(directory, member)).write_text(text)
        for name in sorted(os.listdir(directory)):
            archive.add(Path(directory, name), name)


_STOCK_BOB_SCRIPT = """
import sys
from importlib.metadata import entry_points
from pathlib import Path

import bob.bio.base.database.utils as utils

directory = Path(sys.argv.pop(1))


def get_local_archive(urls, destination_filename, **options):
    return directory / (destination_filename.rpartition("-")[0] + ".tar.gz")


utils.download_file = get_local_archive
(script,) = entry_points(group="console_scripts", name="bob")
sys.exit(script.load()(prog_name="bob"))
"""


def make_stock_bob_command(directory):
    """Return the command ``bob``, with downloads replaced by the archives in ``directory``."""
    return [sys.executable, "-I", "-c", _STOCK_BOB_SCRIPT, str(directory)]
