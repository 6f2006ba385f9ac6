"""Each metric from its definition, a pair at a time, in the widest float. It shares no code with the package."""

import weakref

import numpy as np

WIDE = np.longdouble


def _ratio(part, whole):
    return part / whole if part != 0 else 0 * whole


def _cosine(x, y, w):
    # 1 - cos from the chord, as 1 - x.y would lose the small angles that the tests ask about
    x, y = (row / np.sqrt(np.sum(w * row * row)) for row in (x, y))
    return np.sum(w * (x - y) ** 2) / 2


def _centered(row, w):
    row = row - row[np.argmax(w)]
    return row - np.sum(w * row) / np.sum(w)


def _on_counts(rule):
    def metric(x, y, w):
        x, y = x != 0, y != 0
        return rule(*(np.sum(w * cells) for cells in (x & y, x & ~y, ~x & y, ~x & ~y)))

    return metric


def _jensenshannon(x, y, w):
    x, y = x / x.sum(), y / y.sum()
    # log(p / m) as log1p, which keeps the digits of close rows
    halves = [np.sum(np.where(p == 0, 0, p * np.log1p((p - q) / (p + q)))) for p, q in ((x, y), (y, x))]
    return np.sqrt(sum(halves) / 2)


def _haversine(x, y, w):
    across, along = np.sin((x - y) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(across + np.cos(x[0]) * np.cos(y[0]) * along))


def _gower(x, y, w, ranges):
    present = ~np.isnan(x - y)
    terms = np.where(ranges > 0, np.abs(x - y) / ranges, x != y)
    return np.sum((w * terms)[present]) / np.sum(w[present])


def _mixed(x, y, w, training, categorical):
    """Through one-hot vectors over every level in sight."""
    total = 0
    for at, (a, b, seen) in enumerate(zip(x, y, np.asarray(training, WIDE).T, strict=True)):
        seen = seen[~np.isnan(seen)]
        if at in categorical:
            levels = np.unique(np.append(seen, [a, b]))
            usual = (seen[:, None] == levels).sum(axis=0) / WIDE(max(len(seen), 1))
            a, b = (usual if np.isnan(cell) else WIDE(1) * (cell == levels) for cell in (a, b))
            total += w[at] * np.sum((a - b) ** 2)
        else:
            a, b = (seen.mean() if np.isnan(cell) else cell for cell in (a, b))
            total += w[at] * (a - b) ** 2 / (seen.var() or 1)
    return np.sqrt(total)


TRAINING = weakref.WeakKeyDictionary()
"""The records and the categorical columns that each fitted `mixed` has learned from."""

DEFINITIONS = {
    "mixed": _mixed,
    "seuclidean": lambda x, y, w, V: np.sqrt(np.sum((x - y) ** 2 / V)),
    "chebyshev": lambda x, y, w: np.max(np.abs(x - y)[w > 0]),
    "minkowski": lambda x, y, w, p=2: np.sum(w * np.abs(x - y) ** WIDE(p)) ** (1 / WIDE(p)),
    "canberra": lambda x, y, w: np.nansum(w * np.abs(x - y) / (np.abs(x) + np.abs(y))),
    "braycurtis": lambda x, y, w: _ratio(np.sum(w * np.abs(x - y)), np.sum(w * np.abs(x + y))),
    "jensenshannon": _jensenshannon,
    "haversine": _haversine,
    "nan_euclidean": lambda x, y, w: np.sqrt(np.nansum((x - y) ** 2) * len(x) / np.sum(~np.isnan(x - y))),
    "gower": _gower,
    "dice": _on_counts(lambda tt, tf, ft, ff: _ratio(tf + ft, 2 * tt + tf + ft)),
    "sokalsneath": _on_counts(lambda tt, tf, ft, ff: _ratio(2 * (tf + ft), tt + 2 * (tf + ft))),
    "rogerstanimoto": _on_counts(lambda tt, tf, ft, ff: 2 * (tf + ft) / (tt + ff + 2 * (tf + ft))),
    "russellrao": _on_counts(lambda tt, tf, ft, ff: (tf + ft + ff) / (tt + tf + ft + ff)),
    "yule": _on_counts(lambda tt, tf, ft, ff: _ratio(2 * tf * ft, tt * ff + tf * ft)),
    "euclidean": lambda x, y, w: np.sqrt(np.sum(w * (x - y) ** 2)),
    "sqeuclidean": lambda x, y, w: np.sum(w * (x - y) ** 2),
    "cityblock": lambda x, y, w: np.sum(w * np.abs(x - y)),
    "mahalanobis": lambda x, y, w, VI: np.sqrt((x - y) @ np.asarray(VI, WIDE) @ (x - y)),
    "cosine": _cosine,
    "correlation": lambda x, y, w: _cosine(_centered(x, w), _centered(y, w), w),
    "hamming": lambda x, y, w: np.sum(w * (x != y)) / np.sum(w),
    "hamming_count": lambda x, y, w: np.sum(w * (x != y)),
    "jaccard": _on_counts(lambda tt, tf, ft, ff: _ratio(tf + ft, tt + tf + ft)),
}
SKIP_MISSING = {"nan_euclidean", "gower", "mixed"}


def cdist(XA, XB, metric="euclidean", w=None, **params):
    if getattr(metric, "name", "") == "mixed":
        metric, params = "mixed", dict(zip(("training", "categorical"), TRAINING[metric], strict=True))
    elif not isinstance(metric, str):  # a fitted Gower
        metric, params = metric.name, {"ranges": metric.ranges}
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


def silhouettes(distances, labels, weights=None):
    labels = np.asarray(labels)
    weights = np.ones(len(labels)) if weights is None else weights
    scores = np.zeros(len(labels))
    for i, label in enumerate(labels):
        fellows = (labels == label) & (np.arange(len(labels)) != i)
        if fellows.any():
            a = np.average(distances[i, fellows], weights=weights[fellows])
            b = min(np.average(distances[i, labels == c], weights=weights[labels == c]) for c in set(labels) - {label})
            scores[i] = _ratio(b - a, max(a, b))
    return scores
