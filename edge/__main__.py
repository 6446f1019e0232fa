"""`python -m edge` is `photon-edge`."""

from edge.cli import main

main()
