"""Beyond memory, and beyond one process. `python -m benchmarks.scale` prints the figures."""

import itertools
import os
import tempfile
import tracemalloc

import numpy as np

import nearfield as nf
from nearfield import cluster
from nearfield.features import CentroidFeatures

from .timing import timed


class MemoryMapped:
    """A file of 16-bit integers in column order, so that every block has to be converted."""

    params = (("nearest_two", "membership", "transform", "kmeans"), (1_000_000, 10_000_000))
    param_names = ("job", "records")

    def setup(self, job, count):
        self.folder = tempfile.TemporaryDirectory()
        X = np.memmap(f"{self.folder.name}/in", np.int16, "w+", shape=(count, 20), order="F")
        for column in range(20):
            X[:, column] = np.random.default_rng(column).integers(1000, size=count)
        centers = X[:8] + 0.5
        out = np.memmap(f"{self.folder.name}/out", np.float64, "w+", shape=(count, 8))
        features = CentroidFeatures(centers=centers, features=["nearest", "gap"]).fit(X[:1000])
        kmeans = cluster.KMeans(8, init=centers, n_init=1, max_iter=5, tol=0)
        self.call = {
            "nearest_two": lambda: nf.nearest_two(X, centers),
            "membership": lambda: nf.membership(X, centers, out=out),
            "transform": lambda: features.transform(X),
            "kmeans": lambda: kmeans.fit(X),
        }[job]
        self.call()

    def teardown(self, job, count):
        self.folder.cleanup()

    def time_call(self, job, count):
        self.call()

    def track_megabytes_beyond_the_result(self, job, count):
        tracemalloc.start()
        _result = self.call()
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return (peak - kept) / 1e6


class OnDask:
    """A worker process for each core, against the same cores in one process: 10,000,000 x 32, 256 centres."""

    params = (("kmeans", "nearest_two"),)
    param_names = ("job",)
    timeout = 600

    def setup(self, job):
        import dask.array as da
        from distributed import Client, wait

        self.client = Client(n_workers=os.cpu_count(), threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        self.client.wait_for_workers(os.cpu_count())
        nf.set_options(threads=os.cpu_count())  # Dask has set OMP_NUM_THREADS=1 in this process too
        self.whole = np.random.default_rng(0).random((10_000_000, 32), np.float32)
        workers = itertools.cycle(self.client.nthreads())  # left alone, Dask may put nearly all chunks on one
        chunks = [self.client.scatter(part, [next(workers)], hash=False) for part in np.split(self.whole, 10)]
        self.lazy = da.concatenate([da.from_delayed(chunk, (1_000_000, 32), np.float32) for chunk in chunks])
        self.lazy = self.lazy.map_blocks(np.copy).persist()  # as if the workers had made or read them
        centers = self.whole[:256].copy()
        self.call = {
            "kmeans": cluster.KMeans(256, init=centers, n_init=1, max_iter=10, tol=0).fit,
            "nearest_two": lambda X: (
                wait(self.client.persist(list(nf.nearest_two(X, centers)[:4])))
                if isinstance(X, da.Array)
                else nf.nearest_two(X, centers)
            ),
        }[job]
        self.call(self.whole[:100_000]), self.call(self.lazy[::100])

    def teardown(self, job):
        self.client.cancel(self.lazy)
        self.client.shutdown()

    def track_times_slower(self, job):
        lazy, whole = (min(timed(lambda X=X: self.call(X))[1] for _ in range(2)) for X in (self.lazy, self.whole))
        return lazy / whole

    track_times_slower.unit = "ratio"


def main():
    for job in MemoryMapped.params[0]:
        for count in MemoryMapped.params[1]:
            (case := MemoryMapped()).setup(job, count)
            seconds, extra = (
                min(timed(case.call)[1] for _ in range(3)),
                case.track_megabytes_beyond_the_result(job, count),
            )
            print(f"{job}, {count:,} mapped records: {seconds:.3f} s, {extra:.1f} MB beyond the result", flush=True)
            case.teardown(job, count)
    for job in OnDask.params[0]:
        (case := OnDask()).setup(job)
        print(f"{job} on Dask: {case.track_times_slower(job):.2f}x the time in one process", flush=True)
        case.teardown(job)


if __name__ == "__main__":
    main()
