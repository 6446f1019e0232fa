"""Calibration: dark frames, INT8 scales, BackSlash and pruning."""
