"""Every check of the project. `nox -l` lists the sessions; arguments after `--` go to the tool."""

import os
import shutil
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.sessions = ["lint", "types", "tests", "docs"]

PROJECT = nox.project.load_toml("pyproject.toml")
PYTHONS = nox.project.python_versions(PROJECT)
QUICK = "-m", "not slow and not sweep"
SHORT = [f"tests/test_{name}.py" for name in ("docs", "gower", "kernels", "tracing")]
WITH_LIBRARIES = [f"tests/test_{name}.py" for name in ("column_types", "describe", "features", "their_arguments")]
AVX2 = "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt"
KERNELS = ["tests/test_kernels.py"]
THEIR_VERSIONS = "scikit-learn~=1.9.0", "scipy~=1.17.0"  # those whose tests the excuses name
THEIR_SUITES = [
    *(f"scipy.{name}" for name in ("spatial.tests.test_distance", "cluster.tests.test_hierarchy")),
    *(f"sklearn.neighbors.tests.test_{name}" for name in ("neighbors", "lof", "graph", "neighbors_pipeline")),
    *(f"sklearn.cluster.tests.test_{name}" for name in ("k_means", "dbscan", "hdbscan", "hierarchical", "birch")),
    *(f"sklearn.{name}" for name in ("impute.tests.test_knn", "metrics.cluster.tests.test_unsupervised")),
]


def install_group(session, group, *more):
    session.install(*nox.project.dependency_groups(PROJECT, group), *more)


def pytest(session, *arguments):
    session.run("pytest", "-q", "-n", "auto", *arguments, *session.posargs)


@nox.session(python=PYTHONS)
def tests(session):
    """Run all the tests."""
    session.install("-e", ".[test]")
    pytest(session)


@nox.session(python=PYTHONS)
def short(session):
    """Run the tests that depend most on the version of Python and on the system."""
    session.install("-e", ".[test]")
    pytest(session, *QUICK, *SHORT)


@nox.session(python=PYTHONS[0])
def lowest(session):
    """Run the short set, and the tests that lean most on other libraries, on the lowest version of each."""
    bounds = PROJECT["project"]["dependencies"] + PROJECT["project"]["optional-dependencies"]["test"]
    session.install("-e", ".", *(bound.replace(">=", "==") for bound in bounds if ">=" in bound))
    pytest(session, *QUICK, *SHORT, *WITH_LIBRARIES)


@nox.session
def prerelease(session):
    """Run all but the slowest tests on the newest version of each dependency, pre-releases included."""
    session.install("--pre", "--upgrade", "-e", ".[test]")
    pytest(session, *QUICK)


@nox.session
@nox.parametrize("cpu", ["haswell", "generic"], ids=["avx2", "baseline"])
def narrow(session, cpu):
    """Run the tests of the kernels as compiled for a narrower x86 CPU."""
    session.install("-e", ".[test]")
    session.env.update(NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=AVX2 if cpu == "haswell" else "")
    pytest(session, *KERNELS)


@nox.session(python="3.11")
def arm(session):
    """Run the tests of the kernels as compiled for an Arm server, under QEMU. It needs Debian 12."""
    root = Path(session.create_tmp()).resolve()
    session.run(".ci/emulate-arm", root, external=True)
    wheels = "--python-platform", "aarch64-manylinux_2_28", "--only-binary", ":all:", "--target", root / "site"
    session.install("uv")
    session.run("uv", "pip", "install", "-q", *wheels, "-r", "pyproject.toml", "pytest", "pandas", "mpmath")
    cpus = dict.fromkeys(["QEMU_CPU", "NUMBA_CPU_NAME"], "neoverse-n1")
    session.env.update(PYTHONPATH=f"src:{root / 'site'}", NUMBA_CACHE_DIR=str(root / "kernels"), **cpus)
    session.run(
        root / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider", *KERNELS, *session.posargs, external=True
    )


@nox.session
def their_suites(session):
    """Run SciPy's and scikit-learn's own tests on our functions and estimators."""
    session.install("-e", ".[test]", *THEIR_VERSIONS)
    session.env["PYTHONPATH"] = str(Path("tests").resolve())
    session.chdir(session.create_tmp())
    pytest(session, "-p", "their_suites", "-p", "no:cacheprovider", "-c", os.devnull, "--pyargs", *THEIR_SUITES)


@nox.session
def consumers(session):
    """Run the estimators inside scanpy, UMAP, imbalanced-learn and scikit-learn's graph methods."""
    install_group(session, "consumers", "-e", ".")
    pytest(session, "tests/consumers/test_consumers.py")


@nox.session
def lint(session):
    """Check style, formatting and the direction of imports."""
    install_group(session, "lint")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": "src"})


@nox.session
def types(session):
    """Check the source's annotations, and what they show to a user."""
    install_group(session, "types", "-e", ".[plot]")
    session.run("mypy")
    session.run("mypy", "tests/user_types.py")


@nox.session
def docs(session):
    """Build the manual into docs/_build."""
    install_group(session, "docs", "-e", ".[plot]")
    session.run("sphinx-build", "-q", "-E", "-W", "docs", "docs/_build")


@nox.session
def package(session):
    """Install from a built wheel and from a git URL, and use each outside the checkout."""
    root, outside = Path.cwd(), Path(session.create_tmp()).resolve()
    shutil.rmtree(outside)
    session.install("build")
    session.run("python", "-m", "build", "--wheel", "--outdir", outside, silent=True)
    (wheel,) = outside.glob("*-py3-none-any.whl")
    session.chdir(outside)
    for source in (wheel, f"nearfield @ git+{root.as_uri()}"):
        session.install(
            "--reinstall-package=nearfield" if session.venv_backend == "uv" else "--force-reinstall", source
        )
        session.run(
            "python", "-c", "import importlib.resources as r; assert (r.files('nearfield') / 'py.typed').is_file()"
        )
        session.run("python", root / "docs" / "examples" / "quickstart.py")


def start_asv(session, *more):
    install_group(session, "bench", *more)
    session.chdir("asv_bench")
    session.run("asv", "machine", "--yes", silent=True)


@nox.session
def bench(session):
    """Run the asv benchmarks on the working tree, such as with `-- --quick`."""
    start_asv(session, "-e", ".")
    session.run("asv", "run", "--python=same", "--show-stderr", *session.posargs)


@nox.session
def dashboard(session):
    """Benchmark the commits after `--`, or the last three, and publish all results so far to asv_bench/.asv/html."""
    start_asv(session)
    for commit in session.posargs or ["HEAD~2", "HEAD~1", "HEAD"]:
        # 2 says that a benchmark failed, as one does on a commit from before its function. The graph shows a gap.
        session.run("asv", "run", f"{commit}^!", success_codes=[0, 2])
    session.run("asv", "publish")


@nox.session
def compare(session):
    """Fail if the second of two commits takes 1.3 times the time or memory of the first. They are HEAD~1 and HEAD."""
    start_asv(session)
    arguments = session.posargs or ["HEAD~1", "HEAD"]
    chosen = [] if "--bench" in arguments else ["--bench", "time_nearfield|peak_memory|start_up"]
    # Two rounds, taken in turn from each commit, so that a slow minute on the machine does not count against one.
    settings = "--factor", "1.3", "--attribute", "rounds=2", "--interleave-rounds"
    session.run("asv", "continuous", *settings, *chosen, *arguments)


@nox.session
def scoreboard(session):
    """Race each function against its peers, and print the ratios, worst first. `-- --help` lists the modes."""
    install_group(session, "peers", "-e", ".")
    session.run("python", "asv_bench/scoreboard.py", *session.posargs)
