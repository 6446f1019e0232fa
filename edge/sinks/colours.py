"""The colours that every sink shares."""

import numpy as np

# In the order of `outputs.CLASSES`, as RGB.
CLASS_COLOURS = np.array(
    [
        (112, 176, 232),
        (128, 122, 134),
        (238, 238, 226),
        (122, 72, 148),
        (232, 150, 206),
        (84, 154, 76),
        (250, 214, 64),
        (176, 134, 96),
        (44, 82, 212),
        (232, 52, 72),
        (252, 140, 44),
    ],
    np.uint8,
)
