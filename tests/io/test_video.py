import struct
import wave
from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition
from numpy.testing import assert_array_equal
from skimage import data

from bob.pad.fvbsif._utils.parallel import item_thread_count
from bob.pad.fvbsif._utils.sampling import sample_uniform_indices
from bob.pad.fvbsif.io.reader import FrameReader, read_frames
from bob.pad.fvbsif.io.video import list_video_streams, open_video
from bob.pad.fvbsif.io.video_decoding import PacketDecoder
from helpers.decoding import (
    B_FRAMES,
    assert_images_close,
    encode_rotated_video,
    encode_video,
    get_decode_error,
    make_indexed_frames,
    read_indices,
    write_indexed_video,
)

OPEN_GOPS = {"x264-params": B_FRAMES["x264-params"] + ":open-gop=1"}
MPEG_B_FRAMES = {"bf": "2", "g": "12", "qmax": "3", "sc_threshold": "1000000000"}
NO_DISPOSITION = Disposition(0)
PORTRAIT = np.ascontiguousarray(data.astronaut()[50:178:2, 176:272:2])


@pytest.fixture(autouse=True, params=[1, 3], ids=["one thread", "threads"])
def set_thread_count(request):
    token = item_thread_count.set(request.param)
    yield
    item_thread_count.reset(token)


def write_streams(path, *specifications):
    """Write a stream for each ``(frames, disposition)``. A single frame becomes a JPEG."""
    with av.open(str(path), "w") as container:
        streams = []
        for frames, disposition in specifications:
            stream = container.add_stream("libx264" if frames[1:] else "mjpeg", rate=25)
            context = stream.codec_context
            context.height, context.width = frames[0].shape[:2]
            context.pix_fmt = "yuv420p" if frames[1:] else "yuvj420p"
            stream.disposition = disposition
            streams.append(stream)
        for stream, (frames, _) in zip(streams, specifications, strict=True):
            for image in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
            container.mux(stream.encode())
    return path


def write_panning_video(path, count, options):
    return encode_video(path, [np.roll(PORTRAIT, i, axis=1) for i in range(count)], options=options)


def decode_all_frames(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def read_packet(path, index):
    with av.open(str(path)) as container:
        return list(container.demux(video=0))[index]


def read_note(path):
    reader = FrameReader(path)
    list(reader.iter_frames(5))
    return reader.note


def assert_video_shows(path, expected):
    [(_, image)] = read_frames(path, 1)
    assert (image.shape, image.dtype) == (expected.shape, np.uint8)
    assert abs(image.astype(int) - expected).mean() < 8


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("b.mp4", "libx264", B_FRAMES),
        ("b.mkv", "libx264", B_FRAMES),
        ("b.ts", "libx264", B_FRAMES),
        ("b.flv", "libx264", B_FRAMES),
        ("b.avi", "libx264", B_FRAMES),
        ("b.h264", "libx264", B_FRAMES),
        ("open.mp4", "libx264", OPEN_GOPS),
        ("open.avi", "libx264", OPEN_GOPS),
        ("plain.avi", "libx264", {"bf": "0", "g": "12"}),
        ("mpeg4.mp4", "mpeg4", MPEG_B_FRAMES),
        ("mpeg4.avi", "mpeg4", MPEG_B_FRAMES),
        ("mpeg2.mpg", "mpeg2video", MPEG_B_FRAMES),
        ("mjpeg.mov", "mjpeg", None),
        ("vp9.webm", "libvpx-vp9", {"g": "12", "cpu-used": "8"}),
        ("av1.mp4", "libsvtav1", {"g": "12", "preset": "11"}),
        ("wmv2.wmv", "wmv2", None),
        ("animation.gif", "gif", None),
    ],
)
def test_frames_match_their_indices(tmp_path, name, codec, options):
    path = write_indexed_video(tmp_path / name, 47, codec, options)
    for count in 1, 2, 5, 13, 100:
        assert read_indices(path, count) == sample_uniform_indices(47, count)


def test_skipping_packets_changes_no_pixel(tmp_path, monkeypatch):
    monkeypatch.delattr(PacketDecoder, "decode_by_counting")
    path = write_panning_video(tmp_path / "clip.mp4", 40, OPEN_GOPS)
    expected, frames = decode_all_frames(path), read_frames(path, 9)
    assert len(frames) == 9
    for index, image in frames:
        assert_array_equal(image, expected[index])


def test_every_frame_of_long_video_is_read(tmp_path):
    path = write_panning_video(tmp_path / "clip.mp4", 110, OPEN_GOPS)
    assert_array_equal([image for _, image in read_frames(path, 1000)], decode_all_frames(path))


@pytest.mark.parametrize("name", ["clip.avi", "clip.h264"])
def test_h264_without_timestamps_skips_other_gops(tmp_path, name):
    path = write_panning_video(tmp_path / name, 60, B_FRAMES)
    expected, unused_packet = decode_all_frames(path), bytes(read_packet(path, 29))
    # If this packet were decoded, its lost frame would shift all later indices.
    corrupt_packet = unused_packet[:5].ljust(len(unused_packet), b"\xff")
    path.write_bytes(path.read_bytes().replace(unused_packet, corrupt_packet))
    frames = read_frames(path, 2)
    assert [frame.index for frame in frames] == [15, 45]
    for index, image in frames:
        assert_array_equal(image, expected[index])


@pytest.mark.parametrize("suffix", ["mp4", "mov"])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_rotation_is_applied(tmp_path, rotation, suffix):
    path = encode_rotated_video(tmp_path / f"phone.{suffix}", [PORTRAIT] * 3, rotation)
    assert_video_shows(path, PORTRAIT)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_front_camera_flip_is_applied(tmp_path, rotation):
    # A player rotates the stored frame, and then flips it.
    stored = np.ascontiguousarray(np.rot90(np.fliplr(PORTRAIT), -rotation // 90))
    display = {"degrees": rotation, "hflip": True}
    assert_video_shows(encode_video(tmp_path / "a.mp4", [stored] * 3, display=display), PORTRAIT)


@pytest.mark.parametrize("name", ["one.mp4", "one.avi", "one.mkv"])
def test_single_frame_is_returned_once(tmp_path, name):
    assert read_indices(write_indexed_video(tmp_path / name, 1), 5) == [0]


@pytest.mark.parametrize("name", ["CLIP.MOV", "Zoë 顔.mp4", "12:30 #1 %d?.mp4", "video.jpg"])
def test_format_is_independent_of_file_name(tmp_path, monkeypatch, name):
    write_indexed_video(tmp_path / "clip.mp4", 4).rename(tmp_path / name)
    monkeypatch.chdir(tmp_path)
    assert read_indices(name, 2) == [1, 3]


def test_frame_count_in_header_is_ignored(tmp_path):
    path = write_indexed_video(tmp_path / "long.avi", 20, "mjpeg")
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.index(b"avih") + 24, 500)
    struct.pack_into("<I", content, content.index(b"strh") + 40, 500)
    path.write_bytes(content)
    with av.open(str(path)) as container:
        assert container.streams.video[0].frames == 500
    assert read_indices(path, 5) == [2, 6, 10, 14, 18]


@pytest.mark.parametrize(
    ("name", "codec", "muxer_options"),
    [
        ("clip.avi", "mjpeg", None),
        ("clip.mkv", "libx264", None),
        ("clip.mp4", "libx264", {"movflags": "faststart"}),
    ],
)
def test_truncated_video_is_sampled_with_a_note(tmp_path, name, codec, muxer_options):
    path = write_indexed_video(tmp_path / name, 60, codec, muxer_options=muxer_options)
    assert read_note(path) == ""
    packet = read_packet(path, 30)
    path.write_bytes(path.read_bytes()[: packet.pos + packet.size // 2])
    assert read_indices(path, 5) == [3, 9, 15, 21, 27]
    assert "ends early" in read_note(path)


def test_corrupt_frame_is_omitted_with_a_note(tmp_path):
    path = write_indexed_video(tmp_path / "clip.avi", 10, "mjpeg")
    packet = bytes(read_packet(path, 5))
    path.write_bytes(path.read_bytes().replace(packet, bytes(len(packet))))
    assert read_indices(path, 5) == [1, 3, 7, 9]
    assert read_note(path).startswith("1 of")


def test_unfinalised_mp4_is_undecodable(tmp_path):
    path = write_indexed_video(tmp_path / "clip.mp4", 10)
    path.write_bytes(path.read_bytes().split(b"moov")[0])
    assert get_decode_error(path).status == "undecodable"


def test_audio_file_is_undecodable(tmp_path):
    with wave.open(str(tmp_path / "audio.avi"), "wb") as audio:
        audio.setparams((1, 2, 8000, 0, "NONE", ""))
        audio.writeframes(bytes(1600))
    assert get_decode_error(tmp_path / "audio.avi").status == "undecodable"


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("list.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
    ids=["concat", "HLS"],
)
def test_playlist_is_not_followed(tmp_path, name, playlist):
    write_indexed_video(tmp_path / "other.ts", 4)
    (tmp_path / name).write_text(playlist)
    assert len(decode_all_frames(tmp_path / name)) == 4  # FFmpeg's defaults follow it.
    assert get_decode_error(tmp_path / name).status == "undecodable"


@pytest.mark.parametrize(
    ("name", "clean_name", "mean_error"),
    [
        ("cover_first.mp4", "video_clean.mp4", 0),
        ("cover_face_video_empty.mp4", "cover_face_video_empty_clean.mp4", 0),
        ("anamorphic.mp4", "anamorphic_clean.mp4", 2),
    ],
)
def test_shared_videos_match_clean_versions(shared_directory, name, clean_name, mean_error):
    directory = shared_directory / "inputs/hard"
    frames, clean_frames = read_frames(directory / name, 5), read_frames(directory / clean_name, 5)
    for frame, expected in zip(frames, clean_frames, strict=True):
        assert frame.index == expected.index
        assert_images_close(frame.image, expected.image, mean_error)


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("disposition", [NO_DISPOSITION, Disposition.default])
def test_large_single_frame_stream_is_skipped(tmp_path, suffix, disposition):
    cover = [np.tile(PORTRAIT, (2, 2, 1))], disposition
    clip = make_indexed_frames(10), NO_DISPOSITION
    assert read_indices(write_streams(tmp_path / f"clip.{suffix}", cover, clip), 2) == [2, 7]


def test_cover_art_in_first_stream_is_skipped(tmp_path):
    clip = make_indexed_frames(10), Disposition.default
    path = write_streams(tmp_path / "clip.mp4", clip, ([PORTRAIT], Disposition.attached_pic))
    content = path.read_bytes()
    track_offset, tags_offset = content.rindex(b"trak") - 4, content.rindex(b"udta") - 4
    track, tags = content[track_offset:tags_offset], content[tags_offset:]
    path.write_bytes(content[:track_offset] + tags + track)
    with open_video(path) as container:
        assert [stream.index for stream in list_video_streams(container)] == [1]
    assert read_indices(path, 2) == [2, 7]


def test_cover_art_alone_is_undecodable(tmp_path):
    path = write_streams(tmp_path / "song.mp4", ([PORTRAIT], Disposition.attached_pic))
    with av.open(str(path)) as container:
        assert container.streams.video
    assert get_decode_error(path).status == "undecodable"


@pytest.mark.parametrize("disposition", [NO_DISPOSITION, Disposition.default])
def test_thumbnail_stream_is_skipped(tmp_path, disposition):
    thumbnails = [PORTRAIT[:16, :16].copy()] * 10, disposition
    path = write_streams(tmp_path / "clip.mkv", thumbnails, (make_indexed_frames(10), disposition))
    assert read_indices(path, 2) == [2, 7]


@pytest.mark.parametrize("order", [1, -1], ids=["video first", "cover first"])
def test_cover_does_not_replace_unknown_codec(tmp_path, order):
    streams = [(make_indexed_frames(3), Disposition.default), ([PORTRAIT], NO_DISPOSITION)]
    path = write_streams(tmp_path / "clip.mkv", *streams[::order])
    path.write_bytes(path.read_bytes().replace(b"V_MPEG4/ISO/AVC", b"V_OTHER/ISO/XYZ"))
    assert get_decode_error(path).status == "undecodable"


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("aspect", [Fraction(2), Fraction(1, 2)], ids=["wide", "tall"])
def test_non_square_pixels_are_upscaled(tmp_path, suffix, aspect):
    expected = data.astronaut()[80:176, 190:254]
    stored = expected[:: aspect.denominator, :: aspect.numerator].copy()
    path = encode_video(tmp_path / f"clip.{suffix}", [stored] * 3, aspect=aspect)
    assert_video_shows(path, expected)


def test_aspect_ratio_is_applied_before_rotation(tmp_path):
    expected = data.astronaut()[80:176, 190:254]
    frames = [np.rot90(expected, -1)[:, ::2].copy()] * 3
    path = encode_video(tmp_path / "clip.mp4", frames, display={"degrees": 90}, aspect=Fraction(2))
    assert_video_shows(path, expected)


@pytest.mark.parametrize(
    ("is_full_range", "expected"), [(False, (196, 104, 68)), (True, (186, 105, 74))]
)
def test_colour_range_and_matrix_are_applied(tmp_path, is_full_range, expected):
    planes = np.repeat(np.array([120, 103, 170], np.uint8), [1024, 256, 256]).reshape(48, 32)
    with av.open(str(tmp_path / "flat.mp4"), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"qp": "0"})
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = 32, 32, "yuv420p"
        context.colorspace, context.color_range = 1, 1 + is_full_range  # BT.709
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())
    [(_, image)] = read_frames(tmp_path / "flat.mp4", 1)
    assert image[16, 16].tolist() == pytest.approx(expected, abs=2)
