"""The BSDS boundary benchmark: thin, match to each annotator, and take the best F-measure."""

import cv2
import numpy as np
from scipy.sparse import coo_matrix, hstack, identity
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree
from skimage.morphology import thin

TOLERANCE = 0.0075  # of the picture's diagonal


def suppress(strength: np.ndarray) -> np.ndarray:
    """Keeps only the crest of each ridge."""
    x, y = (cv2.Sobel(strength, -1, *order) for order in ((1, 0), (0, 1)))
    xx, yy, xy = (cv2.GaussianBlur(product, (0, 0), 2) for product in (x * x, y * y, x * y))
    across = 0.5 * np.arctan2(2 * xy, xx - yy)
    rows, columns = np.indices(strength.shape, np.float32)
    sides = [
        cv2.remap(strength, columns + way * np.cos(across), rows + way * np.sin(across), cv2.INTER_LINEAR)
        for way in (-1, 1)
    ]
    return strength * (1.01 * strength >= np.maximum(*sides))


def tally(found: np.ndarray, annotations: list[np.ndarray]) -> list[int]:
    """Pixels found that some annotator marked, pixels found, marks that were found, and marks."""
    points = np.argwhere(thin(found))
    tree, confirmed, recalled = KDTree(points), np.zeros(len(points), bool), 0
    reach = TOLERANCE * float(np.hypot(*found.shape))
    for marked in annotations:
        marks = np.argwhere(marked)
        near = KDTree(marks).sparse_distance_matrix(tree, reach, output_type="ndarray")
        # Whole-number costs keep the solver quick. Each mark may also go unmatched, at a high price.
        costs = coo_matrix((1 + np.round(10 * near["v"]), (near["i"], near["j"])), (len(marks), len(points)))
        partners = min_weight_full_bipartite_matching(hstack([costs, 1000 * identity(len(marks))], "csr"))[1]
        matched = partners[partners < len(points)]
        confirmed[matched], recalled = True, recalled + len(matched)
    return [int(confirmed.sum()), len(points), recalled, sum(int(marked.sum()) for marked in annotations)]


def boundary_scores(tallies: np.ndarray) -> dict[str, float]:
    """From pictures × thresholds × `tally`: F at the best threshold for the set, and for each picture."""
    own_best = tallies[np.arange(len(tallies)), _f_measure(tallies).argmax(axis=1)]
    return {"ODS": float(_f_measure(tallies.sum(axis=0)).max()), "OIS": float(_f_measure(own_best.sum(axis=0)))}


def _f_measure(tallies: np.ndarray) -> np.ndarray:
    precision, recall = (tallies[..., part] / np.maximum(tallies[..., part + 1], 1) for part in (0, 2))
    return 2 * precision * recall / np.maximum(precision + recall, 1e-9)
