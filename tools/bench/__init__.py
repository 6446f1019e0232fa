"""`photon-edge bench`: the real loop, its stages, and what users would write instead."""
