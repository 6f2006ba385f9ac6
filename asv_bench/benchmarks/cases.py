"""The cases that asv and the scoreboard both run: "job metric records x others x columns [options]"."""

import time

import numpy as np

from nearfield._metrics.registry import METRICS

from . import cluster_races, data, races


def race(case):
    job, metric, shape, *options = case.split()
    count, other_count, columns = map(int, shape.split("x"))
    X, Y = (data.records(metric, rows, columns, seed, options) for seed, rows in enumerate((count, other_count)))
    if "centres" in options:  # dense means of groups of the records
        Y = np.array([X[group::other_count].mean(axis=0) for group in range(other_count)])
    return (getattr(races, job, None) or getattr(cluster_races, job))(X, Y, data.parameters(metric, columns, options))


def seconds(call, budget=0.3):
    """The lower quartile of the time per call, after a pause for other libraries' threads to rest."""
    time.sleep(0.1)
    start = time.perf_counter()
    call()
    once = time.perf_counter() - start
    number, samples = max(1, int(1e-3 / once)), [once]
    while time.perf_counter() - start < budget or (len(samples) < 3 and once < 1):
        begin = time.perf_counter()
        for _ in range(number):
            call()
        samples.append((time.perf_counter() - begin) / number)
    return float(np.quantile(samples, 0.25, method="lower"))


def _grid(job):
    shapes = [(min(200_000, 400_000_000 // (k * (d + 40))), k, d) for d in (3, 16, 64, 768) for k in (8, 100, 2000)]
    return [f"{job} euclidean {n}x{k}x{d}" for n, k, d in shapes]


GROUPS = {
    "cdist": _grid("cdist"),
    "pdist": [f"pdist euclidean {n}x{n}x{d}" for d in (3, 16, 64, 768) for n in (700, 2000)],
    "nearest": _grid("nearest"),
    "nearest_two": _grid("nearest_two"),
    "membership": _grid("membership"),
    "metrics": [f"cdist {metric} 1000x1000x{2 if metric == 'haversine' else 64}" for metric in METRICS],
    "special": [
        *(f"cdist minkowski 1000x1000x64 p={p}" for p in (3, 1.5, 2.7)),
        "cdist jaccard 2000x2000x1024",
        "similarity cosine 2000x2000x64",
        "paired euclidean 500000x500000x16",
    ],
    "float32 and frames": [
        f"{job} euclidean 200000x16x32 {form}"
        for job in ("cdist", "nearest_two", "membership")
        for form in ("float32", "frame")
    ],
    "neighbours": [
        "kneighbors euclidean 2000x50000x64 float32",
        "kneighbors cityblock 5000x5000x20",
        "kneighbors cosine 3000x20000x100 clustered",
        "kneighbors euclidean 2000x20000x30 k=100",
        "kneighbors euclidean 1000x20000x30 k=1000",
        "kneighbors euclidean 200000x200000x2",
        "kneighbors euclidean 50000x100000x6 clustered",
        "kneighbors euclidean 1000x500000x3",
        "kneighbors haversine 50000x50000x2",
        "radius_neighbors euclidean 100000x100000x3",
        "radius_neighbors euclidean 5000x20000x32",
    ],
    "silhouette": [f"silhouette {metric} 20000x10x32 clustered" for metric in ("euclidean", "cityblock", "cosine")],
    "sparse": [
        *(f"nearest {metric} 20000x50x100000 text centres" for metric in ("cosine", "euclidean")),
        "nearest cityblock 500x50x100000 text centres",
        *(f"kneighbors {metric} 20000x20000x100000 text" for metric in ("cosine", "euclidean")),
        "kneighbors cityblock 1000x20000x100000 text",
    ],
    "extending": [
        *(f"elementwise {metric} {shape}" for metric in races.LINES for shape in ("200000x16x8", "2000x1000x64")),
        "njit_function euclidean 1000x1000x64",
        "jit_nearest_two euclidean 20000x64x16",
    ],
    "clustering": [
        *(
            f"{job} euclidean {shape} float32{form}"
            for job in ("kmeans", "seeding")
            for shape in ("200000x16x16", "100000x256x128")
            for form in ("", " clustered")
        ),
        "kmeans euclidean 1000x5x4",
        "kmeans euclidean 20000x20x100000 text centres",
        "kmeans_predict euclidean 1x8x16",
        *(
            f"{job} euclidean 10000x10x32{form}"
            for job in ("kmedoids", "single", "average", "ward", "birch", "fuzzy")
            for form in ("", " clustered")
        ),
        "dbscan euclidean 40000x1x32",
        "dbscan euclidean 40000x1x32 clustered",
        "dbscan euclidean 200000x1x2",
    ],
    "features": [f"features euclidean {shape}" for shape in ("1000000x16x20", "1000000x16x20 frame", "1x16x20")],
    "one record": [
        *(f"{job} euclidean 1x8x16" for job in ("cdist", "nearest", "nearest_two", "membership")),
        "cdist euclidean 1x1000000x16",
        "nearest_two euclidean 1x1000000x16",
    ],
}
