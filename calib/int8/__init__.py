"""INT8 calibration: sample, choose ranges, measure each layer, and keep the worst in FP16 until the budget holds."""
