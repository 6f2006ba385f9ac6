"""The cases that asv and the scoreboard both run: "job metric records x others x columns [options]"."""

import contextlib
import math

import numpy as np
from threadpoolctl import threadpool_limits

import nearfield as nf
from nearfield._metrics.registry import METRICS

from . import cluster_races, data, index_races, neighbor_races, peers, races, tables


@contextlib.contextmanager
def thread_limit(case):
    """With the option "serial", every contender gets one thread."""
    if "serial" not in case.split():
        yield
        return
    peers.installed("faiss")  # only a library that is loaded can be limited
    with nf.set_options(threads=1), threadpool_limits(1):
        yield


def race(case):
    job, metric, shape, *options = case.split()
    count, other_count, columns = map(int, shape.split("x"))
    X, Y = (data.records(metric, rows, columns, seed, options) for seed, rows in enumerate((count, other_count)))
    if "centres" in options:  # dense means of groups of the records
        Y = np.array([X[group::other_count].mean(axis=0) for group in range(other_count)])
    (make,) = {
        getattr(module, job) for module in (races, index_races, cluster_races, neighbor_races) if hasattr(module, job)
    }
    return make(X, Y, data.parameters(metric, columns, options))


_SEARCHES = "cdist", "nearest", "nearest_two", "membership", "kneighbors", "radius_neighbors", "index"
_WITH_CENTERS = "kmeans", "seeding", "fuzzy", "features", "classify", "regress"
_OF_ALL_PAIRS = "pdist", "silhouette", "kmedoids", "single", "average", "ward", "centroid", "birch", "dbscan"
_OF_NEIGHBOURS = "graph", "hdbscan", "outliers", "impute"
_NEED_ARRAYS = "index", "fuzzy", "features", "classify", "regress", "graph", "single", "ward", "centroid", "dbscan"


def drawn(count, seed):
    """Cases that nothing was tuned to: sizes are log-uniform, within a budget of time for the peers."""
    rng, found = np.random.default_rng(seed), []

    def between(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    for job in rng.choice([*_SEARCHES * 2, *_WITH_CENTERS, *_OF_ALL_PAIRS, *_OF_NEIGHBOURS], count):
        is_search, has_neighbours = job in _SEARCHES, "neighbors" in job or job in ("index", "classify", "regress")
        metric = rng.choice(["euclidean", "cosine", "cityblock"], p=[0.6, 0.2, 0.2]) if is_search else "euclidean"
        metric = "euclidean" if (job, metric) == ("index", "cityblock") else metric
        table = rng.choice(["", "clustered", "photo", "flights", "pca50"])
        dtype, frame, serial = map(rng.choice, (["", "float32"], [""] * 5 + ["frame"], [""] * 3 + ["serial"]))
        while True:
            n, k = between(1, 2_000_000), between(30 if has_neighbours else 2, 50_000)
            d = between(2, {"flights": 13, "pca50": 50}.get(table, 1536))
            pairs = n * n if job in _OF_ALL_PAIRS + _OF_NEIGHBOURS else n * k * (1 if is_search else 10)
            fits = is_search or has_neighbours or n > max(20 * k, 200)
            if fits and pairs * (d + 30) < 2e9 and n * d < 3e7 and (n < 200_000 or table not in tables.TABLES):
                break
        options = [table] if table in tables.TABLES else [dtype, table, "" if job in _NEED_ARRAYS else frame]
        found.append(" ".join(filter(None, [job, metric, f"{n}x{k}x{d}", *options, serial])))
    return found


def _grid(job):
    shapes = [(min(200_000, 400_000_000 // (k * (d + 40))), k, d) for d in (3, 16, 64, 768) for k in (8, 100, 2000)]
    return [f"{job} euclidean {n}x{k}x{d}" for n, k, d in shapes]


GROUPS = {
    "main": [
        *(
            f"cdist euclidean {shape}"
            for shape in ("2000x2000x3", "2000x2000x32", "1000x1000x768", "2000x2000x128 float32")
        ),
        "cdist cityblock 2000x2000x128",
        "cdist mahalanobis 1000x1000x64",
        "cdist jaccard 2000x2000x1024",
        *(f"nearest euclidean {shape}" for shape in ("500000x16x16", "50000x256x128 float32")),
        *(
            f"nearest_two euclidean {shape}"
            for shape in ("500000x16x16", "200000x64x32 float32", "10000x1024x768 float32")
        ),
        "membership euclidean 500000x16x16",
        "kneighbors euclidean 2000x50000x64 float32",
        "radius_neighbors euclidean 5000x20000x32",
        "silhouette euclidean 20000x10x32 clustered",
        *(
            f"{job} euclidean {shape} float32"
            for job in ("kmeans", "seeding")
            for shape in ("200000x16x16", "100000x256x128")
        ),
        *(f"{job} euclidean 10000x10x32" for job in ("kmedoids", "single", "average", "ward", "birch", "fuzzy")),
        *(f"dbscan euclidean {shape}" for shape in ("40000x1x32", "200000x1x2")),
        "features euclidean 1000000x16x20",
    ],
    "index": [
        *(f"index haversine {count}x224000x2 cities k=5" for count in (1, 100, 10_000)),
        *(f"index cosine {count}x29500x384 words" for count in (1, 8, 64, 1000)),
        "index euclidean 1000x29500x384 words k=100",
        "index negative_dot 64x29500x384 words",
        "index cosine 1x265000x50 pca50",
        "index euclidean 100x265000x192 patches",
        "index euclidean 100x320000x13 flights",
        *(f"index bit_hamming {count}x200000x256" for count in (1, 1000)),
    ],
    "building an index": [
        "build haversine 1x224000x2 cities",
        "build euclidean 1x320000x13 flights",
        "build cosine 1x29500x384 words",
        "build bit_hamming 1x200000x256",
    ],
    "skipping": [
        *(f"graph euclidean {shape}" for shape in ("327346x1x13 flights", "265860x1x50 pca50", "265860x1x192 patches")),
        "graph euclidean 230000x1x2 cities k=5",
        "graph euclidean 30000x1x384 words",
        *(f"single euclidean {shape}" for shape in ("100000x1x2 cities", "50000x1x13 flights")),
        "ward euclidean 30000x1x2 cities",
        *(f"hdbscan euclidean {shape}" for shape in ("230000x1x2 cities", "50000x1x13 flights")),
        *(f"dbscan euclidean 230000x1x2 cities eps={eps}" for eps in (0.002, 0.05)),
        "dbscan euclidean 100000x1x13 flights eps=0.5",
        *(f"kmeans euclidean 265860x1024x{shape}" for shape in ("50 pca50", "192 patches")),
    ],
    "estimators": [
        *(f"classify euclidean {shape}" for shape in ("20000x100000x13 flights", "5000x50000x50 pca50", "300x1000x8")),
        "classify cosine 2000x28000x384 words",
        "regress euclidean 50000x180000x2 cities",
        *(f"classify_one euclidean 1x{shape}" for shape in ("100000x13 flights", "1000x8")),
        "outliers euclidean 50000x1x13 flights",
        *(f"impute euclidean 20000x1x13{table}" for table in ("", " flights")),
        *(f"mixed_kmeans euclidean 327346x{k}x6 text={text}" for k, text in ((8, 2), (50, 4))),
    ],
    "any CPU": [
        *(f"nearest euclidean {shape} float32" for shape in ("100000x1000x50", "50000x256x128", "10000x1000x512")),
        "nearest_two euclidean 50000x256x128 float32",
        "nearest euclidean 400000x9x13",
        "membership euclidean 400000x9x7",
        *(f"membership euclidean 200000x12x21{power}" for power in ("", " q=1.5")),
        "cdist cosine 300000x7x11",
        "cdist euclidean 2000x2000x32",
        *(
            f"kmeans euclidean {shape}"
            for shape in ("327346x8x13 flights", "100000x64x32 float32", "50000x512x64 float32")
        ),
        *(f"kmeans euclidean {shape}" for shape in ("200x3x4", "3000x8x10")),
        *(f"{job} euclidean 10000x10x32" for job in ("kmedoids", "fuzzy")),
        "fuzzy euclidean 500x4x6",
        *(f"index cosine {count}x29500x384 words" for count in (1, 1000)),
    ],
    "cdist": _grid("cdist"),
    "pdist": [f"pdist euclidean {n}x{n}x{d}" for d in (3, 16, 64, 768) for n in (700, 2000)],
    "nearest": _grid("nearest"),
    "nearest_two": _grid("nearest_two"),
    "membership": _grid("membership"),
    "metrics": [f"cdist {metric} 1000x1000x{2 if metric == 'haversine' else 64}" for metric in METRICS],
    "other matrices": [
        *(f"cdist minkowski 1000x1000x64 p={p}" for p in (3, 1.5, 2.7)),
        "similarity cosine 2000x2000x64",
        "paired euclidean 500000x500000x16",
    ],
    "float32": [
        f"{job} {shape} float32"
        for job in ("cdist", "nearest", "nearest_two")
        for shape in ("euclidean 3000000x2x2", "euclidean 200000x16x32", "cosine 20000x300x96", "cosine 2000x2000x1536")
    ],
    "frames": [f"{job} euclidean 200000x16x32 frame" for job in ("cdist", "nearest_two", "membership", "kmeans")],
    "real data": [
        "nearest euclidean 270000x64x3 photo",
        "nearest_two euclidean 50000x512x192 float32 photo",
        "kneighbors euclidean 2000x50000x75 float32 photo",
        "kneighbors cosine 1000x20000x768 float32 photo",
        "kmeans euclidean 50000x100x48 float32 photo",
        "dbscan euclidean 20000x1x27 photo",
    ],
    "one thread": [
        "cdist euclidean 2000x2000x32 serial",
        "nearest euclidean 50000x256x128 float32 serial",
        "nearest_two euclidean 200000x64x32 float32 serial",
        "kneighbors euclidean 2000x50000x64 float32 serial",
    ],
    "neighbours": [
        "kneighbors cityblock 5000x5000x20",
        "kneighbors cosine 3000x20000x100 clustered",
        "kneighbors euclidean 3000x20000x256 float32 clustered",
        "kneighbors euclidean 2000x20000x30 k=100",
        "kneighbors euclidean 1000x20000x30 k=1000",
        "kneighbors euclidean 200000x200000x2",
        "kneighbors euclidean 50000x100000x6 clustered",
        "kneighbors euclidean 1000x500000x3",
        "kneighbors haversine 20000x50000x2",
        "radius_neighbors euclidean 100000x100000x3",
        "radius_neighbors euclidean 3000x30000x128 float32 clustered",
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
        *(f"jit_pairs euclidean 300x300x{columns}" for columns in (3, 64, 768)),
    ],
    "clustering": [
        *(
            f"{job} euclidean {shape} float32 clustered"
            for job in ("kmeans", "seeding")
            for shape in ("200000x16x16", "100000x256x128")
        ),
        "kmeans euclidean 1000x5x4",
        "kmeans euclidean 20000x20x100000 text centres",
        *(
            f"{job} euclidean 10000x10x32 clustered"
            for job in ("kmedoids", "single", "average", "ward", "birch", "fuzzy")
        ),
        "centroid euclidean 5000x10x32",
        "divisive euclidean 3000x10x32 clustered",
        "dbscan euclidean 40000x1x32 clustered",
    ],
    "features": [f"features euclidean {shape}" for shape in ("1000000x16x20", "1000000x16x20 frame", "1x16x20")],
    "one record": [
        *(f"{job} euclidean 1x8x16" for job in ("cdist", "nearest", "nearest_two", "membership")),
        "kmeans_predict euclidean 1x8x16",
        "cdist euclidean 1x1000000x16",
        "nearest_two euclidean 1x1000000x16",
    ],
}

LONG = [
    "nearest_two euclidean 200000x1000x128 float32",
    "graph euclidean 100000x1x13 flights",
    *(f"kmeans euclidean {shape}" for shape in ("327346x50x13 flights", "50000x512x64 float32")),
    "mixed_kmeans euclidean 327346x50x6 text=4",
    *(f"{job} euclidean 10000x10x32" for job in ("kmedoids", "average", "ward")),
    "fuzzy euclidean 100000x10x32",
    "hdbscan euclidean 50000x1x13 flights",
    "dbscan euclidean 100000x1x13 flights eps=0.5",
    "silhouette euclidean 20000x10x32 clustered",
]
"""Jobs of over 0.1 s that memory does not bound, and that should therefore gain from every core."""
