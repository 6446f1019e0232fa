import re

import cv2


def test_the_demo_films_scores_and_keeps_what_is_there(cli, tmp_path):
    printed = cli("demo", "--limit", 2, cwd=tmp_path).stdout
    flux, radiance, image = map(float, re.findall(r"([\d.]+) dB", printed))
    assert radiance > flux + 6 and image > 20
    assert "2 valid" in printed and "latency" in printed and "Depth" in printed
    assert cv2.VideoCapture(str(tmp_path / "demo.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 2

    assert "--overwrite" in cli("demo", cwd=tmp_path, status=1).stderr
    assert "overwrite the source" in cli("demo", "demo.mp4", "--overwrite", cwd=tmp_path, status=1).stderr
    own = cli("demo", "demo.mp4", "-o", "own.mp4", "--limit", 1, cwd=tmp_path).stdout
    assert "PSNR" in own and "Depth" not in own
