import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import edge

COUNTS = np.arange(4096).clip(0, 4080).reshape(64, 64)
CORRECTED = np.where(COUNTS < 4080, np.rint(-4080 * np.log1p(-COUNTS.clip(0, 4079) / 4080)), 38529)


def vendor_png(path, pixels, **changes):
    text = {"Author": "Pi Imaging", "Mode": "Intensity 12 bit", "Integration time": "250 ms"} | changes
    info = PngImagePlugin.PngInfo()
    for key, value in text.items():
        if value is not None:
            info.add_text(key, value)
    Image.fromarray(pixels.astype(np.uint16)).save(path, pnginfo=info)


@pytest.mark.parametrize(("pixels", "flag"), [(CORRECTED, "1"), (CORRECTED, None), (COUNTS, "0"), (COUNTS, None)])
def test_pile_up_is_never_corrected_twice(tmp_path, read, pixels, flag):
    vendor_png(tmp_path / "IMG00000.png", pixels, **{"Pile-up corrected": flag})
    sensor = edge.open(tmp_path).sensor
    assert (sensor.kind, sensor.planes, sensor.rate, sensor.rate_assumed) == ("counts", 4080, 16320, False)
    assert np.array_equal(read(tmp_path)[0], COUNTS)


def test_vendor_frames_add_up_to_longer_exposures(tmp_path, read):
    for number in range(2):
        vendor_png(tmp_path / f"IMG0000{number}.png", COUNTS)
    assert np.array_equal(read(tmp_path, planes=8160), [2 * COUNTS])
    with pytest.raises(edge.EdgeError, match="holds 4080"):
        edge.open(tmp_path, planes=4096)


def test_a_missing_or_wrong_depth_is_named(tmp_path):
    vendor_png(tmp_path / "x.png", CORRECTED, Mode=None, **{"Pile-up corrected": "1"})
    with pytest.raises(edge.EdgeError, match="give --planes"):
        edge.open(tmp_path)
    with pytest.raises(edge.EdgeError, match="as 4096 planes"):
        edge.open(tmp_path, planes=4096)


@pytest.mark.parametrize("rounding", [np.rint, np.floor])
@pytest.mark.parametrize("mode", ["L", "RGB", "LA", "P"])
def test_averages_give_back_their_counts(tmp_path, read, rounding, mode):
    counts = np.arange(64).reshape(8, 8) % 17
    Image.fromarray(rounding(counts * 255 / 16).astype(np.uint8)).convert(mode).save(tmp_path / "x.png")
    assert np.array_equal(read(tmp_path, format="averages", planes=16), [counts])
    for format, planes, message in (("counts", 16, "--format averages"), ("averages", 4, "not hold averages of 4")):
        with pytest.raises(edge.EdgeError, match=message):
            edge.open(tmp_path, format=format, planes=planes)


def test_a_grey_png_is_not_guessed(tmp_path, read):
    Image.fromarray(grey := np.arange(64, dtype=np.uint8).reshape(8, 8)).save(tmp_path / "x.png")
    with pytest.raises(edge.EdgeError, match="--format counts, averages, planes or colour"):
        edge.open(tmp_path)
    assert np.array_equal(read(tmp_path, format="colour"), [grey] * 3)


def test_a_photograph_is_upright_rgb(tmp_path, read):
    picture, exif = np.random.default_rng(0).integers(0, 256, (8, 12, 4), np.uint8), Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(picture).save(tmp_path / "x.png", exif=exif)
    assert np.array_equal(read(tmp_path), np.rot90(picture, -1).transpose(2, 0, 1)[:3])


def test_video_keeps_its_colours_and_pace(tmp_path, upright):
    writer = cv2.VideoWriter(str(tmp_path / "x.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 20, (32, 16))
    for _ in range(3):
        writer.write(np.full((16, 32, 3), (10, 100, 200), np.uint8))
    writer.release()
    with edge.open(tmp_path) as source:
        exposures = list(source)
    assert np.allclose(upright(source.sensor, exposures[0]).mean(axis=(1, 2)), (200, 100, 10), atol=4)
    with edge.open(tmp_path, photons=2) as simulated:
        for each in (exposures, simulated):
            assert np.allclose([exposure.time for exposure in each], [0.025, 0.075, 0.125])


@pytest.mark.parametrize("planes", [1, 4, 16, 64, 256])
def test_the_real_bird_is_equally_bright_at_every_length(data, read, planes):
    counts = read(data / f"spad/bird/average{planes}.png", format="averages", planes=planes)
    assert counts.mean() / planes == pytest.approx(0.094, abs=0.001)


def test_the_real_letter_is_read_without_options(data, read):
    counts = read(data / "spad/spad512_letter.png")
    assert (counts.shape, counts.max()) == ((1, 512, 512), 4080)
