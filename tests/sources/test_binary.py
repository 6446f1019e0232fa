"""Each writer here follows the cameras' byte layouts on its own, sharing nothing with the readers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edge


def half_array(planes):
    return np.packbits(planes, axis=2, bitorder="little").tobytes()


def streamed(planes, numbers):
    frames = np.packbits(planes, axis=2, bitorder="little").reshape(len(planes), -1)
    return b"".join(
        int(n).to_bytes(4, "little") + frame[4:].tobytes() for n, frame in zip(numbers, frames, strict=True)
    )


def full_array(planes):
    rows = np.packbits(planes, axis=2, bitorder="little")
    records = np.empty((len(planes), 256, 128), np.uint8)
    for q in range(4):
        records[:, :, 32 * q : 32 * q + 16] = rows[:, :256, 16 * q : 16 * q + 16]
        records[:, :, 32 * q + 16 : 32 * q + 32] = rows[:, :255:-1, 16 * q : 16 * q + 16]
    return records.tobytes()


def turned(planes):
    return planes[:, ::-1].transpose(0, 2, 1)  # D(r, c) = S(c, 511 - r)


def spad512(planes):
    return np.packbits(turned(planes), axis=2).tobytes()


def sparse(planes):
    return b"".join(np.append(np.flatnonzero(plane), 262144).astype("<u4").tobytes() for plane in turned(planes))


WRITERS = {
    "swissspad2": (256, half_array),
    "swissspad2-full": (512, full_array),
    "spad512": (512, spad512),
    "spad512-sparse": (512, sparse),
}


@pytest.mark.parametrize("format", WRITERS)
@settings(max_examples=6)
@given(lengths=st.lists(st.integers(1, 4), min_size=1, max_size=3), planes=st.integers(1, 4), seed=st.integers(0, 99))
def test_any_split_into_files_round_trips(tmp_path_factory, read, bits, format, lengths, planes, seed):
    folder, (height, write), planes = tmp_path_factory.mktemp("bin"), WRITERS[format], min(planes, sum(lengths))
    cube = bits(sum(lengths), height, 512, seed=seed)
    for number, part in enumerate(np.split(cube, np.cumsum(lengths)[:-1])):
        (folder / f"filename{number + 9}.bin").write_bytes(write(part))
    assert np.array_equal(read(folder, format=format, planes=planes), cube[: len(cube) // planes * planes])


@pytest.mark.parametrize(
    ("format", "size", "pixel"),
    [("swissspad2", 16384, [0, 0]), ("swissspad2-full", 32768, [0, 0]), ("spad512", 32768, [511 - 7, 0])],
)
def test_a_leading_one_lights_the_right_pixel(tmp_path, read, format, size, pixel):
    (tmp_path / "x.bin").write_bytes(b"\1".ljust(size, b"\0"))
    assert np.argwhere(read(tmp_path / "x.bin", format=format, planes=1)[0]).tolist() == [pixel]


def test_a_short_last_file_gives_its_whole_planes(tmp_path, caplog):
    for name, planes in (("RAW00000.bin", 1000), ("RAW00001.bin", 3.5)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(int(planes * 32768))
    with edge.open(tmp_path, planes=1) as source:
        assert (source.format, sum(1 for _ in source)) == ("spad512", 1003)
    assert "RAW00001.bin, the last 16384 bytes" in caplog.text


@pytest.mark.parametrize("name", ["filename0.bin", "RAW00000.bin"])
def test_eight_mebibytes_are_never_guessed(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(0).bytes(2**23))
    with pytest.raises(edge.EdgeError, match="--format swissspad2, swissspad2-full or spad512"):
        edge.open(tmp_path)


def test_a_nearly_dark_file_is_not_taken_for_sparse(tmp_path):
    words = np.zeros(4096 * 8, "<u4")
    words[100::4096] = 262144
    words.tofile(tmp_path / "x.bin")
    with pytest.raises(edge.EdgeError, match="--format"):
        edge.open(tmp_path)


def test_sparse_is_inferred_with_its_empty_and_unfinished_frames(tmp_path, read, bits, caplog):
    cube = bits(3, 512, 512)
    cube[1] = False
    (tmp_path / "RAW00000.bin").write_bytes(sparse(cube) + b"\5\0\0\0\1")
    assert np.array_equal(read(tmp_path, planes=1), cube)
    assert "last 5 bytes" in caplog.text


def test_a_damaged_or_unfinished_sparse_file_is_not_taken_for_planes(tmp_path, read, bits):
    cube = bits(2, 512, 512)
    (tmp_path / "RAW00000.bin").write_bytes(sparse(cube) + b"\xff" * 4)
    assert np.array_equal(read(tmp_path, planes=1), cube)
    (tmp_path / "RAW00000.bin").write_bytes(sparse(cube)[:65536])
    with pytest.raises(edge.EdgeError, match="--format"):
        edge.open(tmp_path, planes=1)


def test_only_a_real_trailer_is_removed(tmp_path, read, bits, caplog):
    cube = bits(2, 512, 512)
    (tmp_path / "reply.bin").write_bytes(spad512(cube) + b"DONE")
    assert np.array_equal(read(tmp_path / "reply.bin", planes=2), cube)
    (tmp_path / "RAW00000.bin").write_bytes(spad512(cube)[:-4] + b"DONE")
    assert len(read(tmp_path / "RAW00000.bin", planes=1)) == 2
    assert not caplog.text


def test_a_reply_with_bytes_missing_is_refused(tmp_path, bits):
    (tmp_path / "RAW_1700000000.bin").write_bytes(spad512(bits(2, 512, 512))[10:] + b"DONE")
    with pytest.raises(edge.EdgeError, match="bytes lost"):
        edge.open(tmp_path, planes=1)


def test_frame_counters_become_dropped_and_not_pixels(tmp_path, bits, upright, caplog):
    cube, numbers = bits(12, 256, 512), [1, 2, 3, 4, 5, 9, 10, 11, 1, 2, 3, 4]
    cube[:, :2] = False
    for number, part in enumerate((slice(0, 5), slice(5, 12))):
        (tmp_path / f"filename{number}.bin").write_bytes(streamed(cube[part], numbers[part]))
    with edge.open(tmp_path, planes=2, rate=1) as source:
        exposures = list(source)
    assert source.format == "swissspad2-stream"
    assert [exposure.dropped for exposure in exposures] == [0, 0, 3, 0]
    assert [exposure.time for exposure in exposures] == [1, 3, 6.5, 10]
    assert np.array_equal(np.concatenate([upright(source.sensor, each) for each in exposures]), cube[:8])
    assert "steps back after 11" in caplog.text


def test_a_limited_capture_and_a_wrapping_counter(tmp_path, bits, upright):
    cube = bits(3, 20, 128)
    (tmp_path / "x.bin").write_bytes(streamed(cube, [2**32 - 1, 0, 1]))
    with edge.open(tmp_path, format="swissspad2-stream", planes=3, height=20, width=128) as source:
        (exposure,) = source
    assert exposure.dropped == 0
    assert np.array_equal(upright(source.sensor, exposure)[:, 1:], cube[:, 1:])


def test_the_prototypes_corrections(tmp_path, read, bits):
    cube = bits(1, 512, 512)
    (tmp_path / "half.bin").write_bytes(half_array(cube[:, :256]))
    columns = np.r_[:252, 260:264, 256:260, 252:256, 264:496]
    assert np.array_equal(read(tmp_path / "half.bin", format="swissspad2-colour", planes=1), cube[:, 2:256, columns])
    (tmp_path / "full.bin").write_bytes(full_array(cube))
    rows = np.r_[2:256, 255:510]
    assert np.array_equal(read(tmp_path / "full.bin", format="swissspad2-full-gap", planes=1), cube[:, rows, :496])


def test_a_gated_capture_is_refused(tmp_path):
    (tmp_path / "top0.bin").write_bytes(bytes(256 * 512))
    with pytest.raises(edge.EdgeError, match="gated"):
        edge.open(tmp_path)
