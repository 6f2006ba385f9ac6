"""Inside other people's threads, process pools and terminals. Each test runs real processes."""

import os
import sys
import textwrap

import pytest
from processes import python

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="forks, signals and affinity")]

PRELUDE = """
import os, signal, threading, time
import numpy as np
import nearfield as nf
from nearfield._runtime.options import thread_count
from scipy.spatial import distance

X = np.random.default_rng(0).uniform(size=(900, 12))

def is_right(metric="euclidean"):
    expected = distance.cdist(X, X[:300], metric)
    found = nf.nearest(X, X[:300], metric).distance
    return np.allclose(nf.cdist(X, X[:300], metric), expected) and np.allclose(found, expected.min(axis=1))

def is_right_on(metric):
    return is_right(metric), thread_count()
"""


def run(tmp_path, body, **environment):
    (tmp_path / "host.py").write_text(
        f"{PRELUDE}\nif __name__ == '__main__':\n{textwrap.indent(textwrap.dedent(body), '    ')}"
    )
    return python("-W", "ignore::DeprecationWarning", tmp_path / "host.py", timeout=300, **environment)


def test_sixteen_threads_from_a_cold_cache(tmp_path):
    run(tmp_path, """
        from concurrent.futures import ThreadPoolExecutor
        metrics = ["euclidean", "cityblock", "cosine", "chebyshev", "canberra", "hamming", "jaccard", "braycurtis"] * 2
        together = threading.Barrier(16)
        with ThreadPoolExecutor(16) as pool:
            assert all(pool.map(lambda metric: (together.wait(), is_right(metric))[1], metrics))
        assert sum(thread.name.startswith("nearfield") for thread in threading.enumerate()) < thread_count()
    """, NUMBA_CACHE_DIR=tmp_path)  # fmt: skip


def test_children_forked_during_a_compile_and_during_a_call(tmp_path):
    run(tmp_path, """
        stop = threading.Event()
        def busy():
            while not stop.is_set():
                assert is_right()
        threading.Thread(target=busy).start()
        for pause in (0.3, 0.5, 2, 0.01, 0.01):
            time.sleep(pause)
            if not (child := os.fork()):
                import faulthandler; faulthandler.dump_traceback_later(40, exit=True)
                os._exit(0 if is_right() else 1)
            status = os.waitpid(child, 0)[1]
            if status:
                break
        stop.set()
        assert status == 0
    """, NUMBA_CACHE_DIR=tmp_path)  # fmt: skip


def test_pools_of_workers_do_not_oversubscribe(tmp_path):
    run(tmp_path, """
        import multiprocessing, joblib
        assert is_right()
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(2) as pool:
                assert pool.map(is_right_on, ["euclidean", "cosine"]) == [(True, 1)] * 2
        results = joblib.Parallel(2)(joblib.delayed(is_right_on)(metric) for metric in ["euclidean", "cosine"])
        assert results == [(True, max(joblib.cpu_count() // 2, 1))] * 2
    """, NUMBA_NUM_THREADS=None, OMP_NUM_THREADS=None)  # fmt: skip


@pytest.mark.parametrize("limit", ["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT", "affinity"])
def test_the_default_follows_each_limit(limit):
    """joblib reads container quotas and LOKY_MAX_CPU_COUNT in one function, so the latter stands in for a quota."""
    pin = f"os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}]);" if limit == "affinity" else ""
    assert (
        python(f"import os;{pin}from nearfield._runtime import options; print(options.thread_count())", **{limit: 1})
        == "1"
    )


def test_no_global_state_changes(tmp_path):
    run(tmp_path, """
        import numba, threadpoolctl
        from nearfield import cluster, features
        from numba.np.ufunc import parallel
        def state():
            settings = {name: repr(getattr(numba.config, name)) for name in dir(numba.config) if name.isupper()}
            pools = threadpoolctl.threadpool_info()
            return np.geterr(), repr(np.random.get_state()), np.random.get_state()[2], settings, pools, dict(os.environ)
        before = state()
        assert is_right("cosine")
        nf.pdist(X, "mahalanobis"), cluster.KMedoids(3).fit(X)
        features.CentroidFeatures(features="all").fit_transform(X)
        assert state() == before and not parallel._is_initialized
    """)  # fmt: skip


def test_with_numbas_jit_disabled(tmp_path):
    python("""
        import os, numba, numpy as np, nearfield as nf
        from nearfield import jit
        os.environ["NUMBA_WARNINGS"] = "0"  # any change makes Numba read all its settings again
        assert nf.cdist([[0.0, 0]], [[3.0, 4], [0, 1]]).tolist() == [[5, 1]]
        own = numba.njit(lambda u, v: 2 * jit.euclidean(u, v))
        assert nf.cdist([[0.0, 0]], [[3.0, 4]], own) == 10
        assert numba.config.DISABLE_JIT and not numba.extending.is_jitted(own)
    """, NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path)  # fmt: skip


def test_calls_after_the_main_thread_has_returned(tmp_path):
    assert run(tmp_path, "threading.Thread(target=lambda: (time.sleep(0.5), print(is_right()))).start()") == "True"


def test_ctrl_c_stops_a_long_call_and_the_next_one_works(tmp_path):
    """Each call would take minutes, so that the test passes at all shows that it was stopped."""
    run(tmp_path, """
        from nearfield import cluster
        many = np.random.default_rng(0).normal(size=(3_000_000, 20))
        calls = [
            lambda data: nf.kneighbors(data, k=3),
            lambda data: nf.silhouette_score(data, np.arange(len(data)) % 3),
            lambda data: cluster.DBSCAN(99).fit(data[:, :2]),
            lambda data: cluster.linkage(data, "single"),
        ]
        for call in calls:
            call(many[:3000])
            threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                call(many)
            except KeyboardInterrupt:
                assert is_right()
            else:
                raise AssertionError
    """)  # fmt: skip


def test_a_bar_on_long_calls_when_asked(tmp_path):
    printed = run(tmp_path, """
        import sys
        sys.stderr = sys.stdout
        slow = lambda u, v: time.sleep(0.001) or 0
        nf.cdist(X[:80], X[:10], slow)
        print("then")
        with nf.set_options(progress=True):
            nf.cdist(X[:2], X[:2])
            print("and")
            nf.cdist(X, X[:20], lambda u, v: time.sleep(1e-5) or 0)
    """)  # fmt: skip
    assert printed.startswith("then\nand\n")
    assert "100%" in printed
