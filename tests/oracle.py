"""Each metric from its definition, a pair at a time, in the widest float. It shares no code with the package."""

import numpy as np

WIDE = np.longdouble


def _ratio(part, whole):
    return part / whole if part != 0 else 0 * whole


def _cosine(x, y, w):
    # 1 - cos from the chord, as 1 - x.y would lose the small angles that the tests ask about
    x, y = (row / np.sqrt(np.sum(w * row * row)) for row in (x, y))
    return np.sum(w * (x - y) ** 2) / 2


def _centred(row, w):
    row = row - row[np.argmax(w)]
    return row - np.sum(w * row) / np.sum(w)


def _on_counts(rule):
    def metric(x, y, w):
        x, y = x != 0, y != 0
        return rule(*(np.sum(w * cells) for cells in (x & y, x & ~y, ~x & y, ~x & ~y)))

    return metric


DEFINITIONS = {
    "euclidean": lambda x, y, w: np.sqrt(np.sum(w * (x - y) ** 2)),
    "sqeuclidean": lambda x, y, w: np.sum(w * (x - y) ** 2),
    "cityblock": lambda x, y, w: np.sum(w * np.abs(x - y)),
    "mahalanobis": lambda x, y, w, VI: np.sqrt((x - y) @ np.asarray(VI, WIDE) @ (x - y)),
    "cosine": _cosine,
    "correlation": lambda x, y, w: _cosine(_centred(x, w), _centred(y, w), w),
    "hamming": lambda x, y, w: np.sum(w * (x != y)) / np.sum(w),
    "hamming_count": lambda x, y, w: np.sum(w * (x != y)),
    "jaccard": _on_counts(lambda tt, tf, ft, ff: _ratio(tf + ft, tt + tf + ft)),
}
SKIP_MISSING = set()


def cdist(XA, XB, metric="euclidean", w=None, **params):
    XA, XB = np.asarray(XA, WIDE), np.asarray(XB, WIDE)
    w = np.ones(XA.shape[1], WIDE) if w is None else np.asarray(w, WIDE)

    def pair(x, y):
        if metric not in SKIP_MISSING and (np.isnan(x).any() or np.isnan(y).any()):
            return np.nan
        return DEFINITIONS[metric](x, y, w, **params)

    with np.errstate(all="ignore"):
        return np.array([[pair(x, y) for y in XB] for x in XA], np.float64).reshape(len(XA), len(XB))


def membership(distances, q):
    """Equal shares at zero distance, and nothing for NaN."""
    distances = np.asarray(distances, WIDE)
    on_center = distances == 0
    with np.errstate(all="ignore"):
        weights = np.nan_to_num((np.nanmin(distances, axis=1, keepdims=True) / distances) ** WIDE(q))
    weights = np.where(on_center.any(axis=1, keepdims=True), on_center, weights)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float64)
