"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import logging
import sys
from collections.abc import Callable

import typer

from edge.cli.bench import bench, build
from edge.cli.calibrate import calibrate
from edge.cli.dark import dark
from edge.cli.demo import demo
from edge.cli.doctor import doctor, soak
from edge.cli.evaluate import evaluate
from edge.cli.options import expand_groups
from edge.cli.run import run
from edge.cli.simulate import simulate
from edge.cli.train import export, train
from edge.errors import EdgeError

COMMANDS: list[Callable[..., None]] = [
    run,
    dark,
    simulate,
    calibrate,
    build,
    bench,
    train,
    evaluate,
    export,
    demo,
    doctor,
    soak,
]

app = typer.Typer(
    help="The real-time runtime for single-photon cameras.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.callback()(lambda: None)
for command in COMMANDS:
    app.command()(expand_groups(command))


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("edge").setLevel(logging.INFO)
    try:
        app(prog_name="photon-edge")
    except (EdgeError, OSError) as error:
        sys.exit(f"error: {error}")
