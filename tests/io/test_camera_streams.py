"""The formats of network and low-latency cameras: MJPEG, raw streams and intra refresh."""

from io import BytesIO

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data

from bob.pad.fvbsif import FaceCropper
from bob.pad.fvbsif._utils.parallel import item_thread_count
from bob.pad.fvbsif.io.decode_pass import DEFAULT_FRAME_SECONDS
from bob.pad.fvbsif.io.reader import FrameReader, read_frames
from bob.pad.fvbsif.io.video import list_video_streams, open_video
from bob.pad.fvbsif.io.video_index import build_packet_index
from helpers.decoding import (
    assert_images_close,
    encode_video,
    get_decode_error,
    make_indexed_frame,
    make_indexed_frames,
    read_indices,
    read_photo,
    write_indexed_video,
)


def encode_jpeg(image):
    Image.fromarray(image).save(file := BytesIO(), "JPEG")
    return file.getvalue()


def insert_segment(jpeg, marker, payload):
    return jpeg[:2] + bytes([0xFF, marker]) + (len(payload) + 2).to_bytes(2) + payload + jpeg[2:]


def join_parts(header):
    return b"".join(header.replace(b"SIZE", b"%d" % len(j)) + j + b"\r\n" for j in JPEGS)


JPEGS = list(map(encode_jpeg, make_indexed_frames(10)))
THUMBNAIL = encode_jpeg(make_indexed_frame(63)[::2, ::2])
PART_HEADER = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: SIZE\r\n\r\n"
HTTP_HEADER = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n"
STREAMS = {
    "raw": b"".join(JPEGS),
    "zero padding": b"".join(jpeg.ljust(4096, b"\0") for jpeg in JPEGS),
    "thumbnails": b"".join(insert_segment(j, 0xE1, b"Exif\0\0" + THUMBNAIL) for j in JPEGS),
    "multipart": join_parts(PART_HEADER) + b"--frame--\r\n",
    "no length": join_parts(b"\r\n--frame\r\ncontent-type:image/jpeg\r\n\r\n"),
    "HTTP response": HTTP_HEADER + join_parts(PART_HEADER),
    "no first header": join_parts(PART_HEADER).partition(b"\r\n\r\n")[2],
}
XMP = b"http://ns.adobe.com/xap/1.0/\0"
PHOTOS = {
    "embedded thumbnail": insert_segment(JPEGS[0], 0xE1, b"Exif\0\0" + JPEGS[1]),
    "appended thumbnail": JPEGS[0] + THUMBNAIL,
    "grey gain map": JPEGS[0] + encode_jpeg(make_indexed_frame(1)[..., 0]),
    "declared gain map": insert_segment(JPEGS[0], 0xE1, XMP + b'hdrgm:Version="1"') + JPEGS[1],
    "motion photo": JPEGS[0] + b"\0\0\0\x18ftypmp42\0\0\0\0mdat" + b"".join(JPEGS),
}


@pytest.fixture(params=[1, 3], ids=["one thread", "threads"])
def thread_count(request):
    token = item_thread_count.set(request.param)
    yield
    item_thread_count.reset(token)


@pytest.mark.parametrize("name", STREAMS)
def test_mjpeg_is_a_video(tmp_path, name, thread_count):
    (path := tmp_path / "upload.jpg").write_bytes(STREAMS[name])
    assert read_indices(path, 5) == [1, 3, 5, 7, 9]
    assert read_indices(STREAMS[name], 20) == list(range(10))


def test_first_frame_of_another_size_does_not_hide_the_video():
    assert len(read_frames(THUMBNAIL + STREAMS["raw"], 20)) == 11


@pytest.mark.parametrize("name", ["raw", "multipart"])
def test_truncated_last_frame_is_omitted(name):
    reader = FrameReader(STREAMS[name][:-40])
    assert [frame.index for frame in reader.iter_frames(20)] == list(range(9))
    assert reader.note == "the video ends early"


@pytest.mark.parametrize("name", PHOTOS)
def test_jpeg_with_attachments_is_a_photo(name):
    assert_array_equal(read_photo(PHOTOS[name]), read_photo(JPEGS[0]))


def test_stereo_mpo_is_a_photo():
    left, right = map(Image.fromarray, make_indexed_frames(2))
    left.save(file := BytesIO(), "MPO", save_all=True, append_images=[right])
    assert_array_equal(read_photo(file.getvalue()), read_photo(JPEGS[0]))


def test_other_file_with_embedded_jpegs_is_undecodable(tmp_path):
    (path := tmp_path / "document.mjpeg").write_bytes(b"%PDF-1.4\n" + STREAMS["raw"])
    assert get_decode_error(path).status == "undecodable"


def test_playlist_after_multipart_header_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_indexed_video(tmp_path / "other.ts", 4)
    (path := tmp_path / "list.ffconcat").write_bytes(PART_HEADER + b"file other.ts\n")
    assert get_decode_error(path).status == "undecodable"


@pytest.mark.parametrize(
    ("name", "codec", "expected_seconds"),
    [
        ("a.mjpeg", "mjpeg", DEFAULT_FRAME_SECONDS),
        ("a.h264", "libx264", DEFAULT_FRAME_SECONDS),
        ("a.hevc", "libx265", DEFAULT_FRAME_SECONDS),
        ("a.avi", "mjpeg", 1 / 25),
    ],
)
def test_only_containers_supply_frame_durations(tmp_path, name, codec, expected_seconds):
    def select_frames(timeline):
        assert_allclose(timeline.durations, [expected_seconds] * 10)
        return [2, 2, 7]

    reader = FrameReader(write_indexed_video(tmp_path / name, 10, codec))
    frames = list(reader.iter_frames(5, select_frames))
    assert [frame.index for frame in frames] == [2, 7]
    assert_images_close(frames[1].image, make_indexed_frame(7), 8)


@pytest.mark.parametrize("b_frame_count", [0, 2])
@pytest.mark.parametrize("suffix", ["mp4", "ts", "h264"])
def test_intra_refresh_matches_sequential_decoding(tmp_path, suffix, b_frame_count, thread_count):
    frames = [np.ascontiguousarray(data.astronaut()[i : i + 48, 150:278]) for i in range(40)]
    options = {"x264-params": f"intra-refresh=1:keyint=8:scenecut=0:bframes={b_frame_count}"}
    path = encode_video(tmp_path / f"a.{suffix}", frames, options=options)
    expected = dict(read_frames(path, 40))
    assert len(expected) == 40
    for indices in [39], [8, 9, 17, 30], [24]:
        reader = FrameReader(path)
        actual = dict(reader.iter_frames(5, lambda _, indices=indices: indices))
        assert (list(actual), reader.note) == (indices, "")
        assert_array_equal(list(actual.values()), [expected[index] for index in indices])


@pytest.mark.parametrize("suffix", ["mp4", "ts"])
@pytest.mark.parametrize("open_gop", [0, 1])
def test_intra_pictures_remain_keyframes(tmp_path, suffix, open_gop):
    options = {"x264-params": f"keyint=10:scenecut=0:bframes=2:b-adapt=0:open-gop={open_gop}"}
    with open_video(write_indexed_video(tmp_path / f"a.{suffix}", 40, options=options)) as video:
        assert build_packet_index(list_video_streams(video)[0]).keyframe_mask.sum() == 4


@pytest.mark.parametrize("frames_per_second", [0, 3])
@pytest.mark.parametrize(
    ("name", "expected_status"),
    [("first_frame.mjpeg", "no-face"), ("multipart.mjpg", "ok"), ("intra_refresh.mp4", "ok")],
)
def test_shared_videos_have_the_expected_status(
    shared_directory, name, expected_status, frames_per_second
):
    path = shared_directory / "inputs/scenes" / name
    [sample] = FaceCropper(frames_per_second=frames_per_second).transform([path])
    assert sample.status == expected_status
    assert sample.is_rejected or (sample.note == "" and len(sample.frames) >= 5)
