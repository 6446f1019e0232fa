"""`photon-edge simulate`."""

from typing import Annotated

from typer import Argument, Option

TO_HELP = "cube.npy, a folder/ that grows, serial:///tmp/NAME for a pseudo-terminal, or spad512://127.0.0.1:PORT."
FORMAT_HELP = (
    "For a folder: spad512 (the default), spad512-sparse, swissspad2, swissspad2-stream or swissspad2-full. "
    "For serial: packed (the default), counts or snapshot."
)


def simulate(
    source: Annotated[str, Argument(help="A video, a picture or a folder of pictures.")],
    photons: Annotated[float, Option(metavar="P", help="Mean photons per pixel per exposure; 0 caps the lens.")],
    to: Annotated[str, Option(metavar="SINK", help=TO_HELP)],
    format: Annotated[str | None, Option(metavar="F", help=FORMAT_HELP)] = None,
    size: Annotated[
        str | None, Option(metavar="WxH", help="The sensor's size, where the format leaves it open.")
    ] = None,
    planes: Annotated[int, Option(metavar="N", help="Bit planes per exposure.")] = 256,
    rate: Annotated[float | None, Option(metavar="HZ", help="Planes per second; by default the video's pace.")] = None,
    hot_pixels: Annotated[float, Option(metavar="SHARE", help="Make this share of pixels hot.")] = 0.0,
    seed: Annotated[int, Option(metavar="N", min=0, help="Fixes the hot pixels and the photons.")] = 0,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Make N exposures, repeating the source.")] = None,
) -> None:
    """Play a video or picture as a single-photon camera."""
    from edge.tools.cameras import Shoot, play

    play(Shoot(source, photons, size, planes, rate, hot_pixels, seed, limit), to, format)
