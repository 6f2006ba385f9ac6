"""Race every case against its peers in one run, check that the answers agree, and print the ratios, worst first."""

import argparse
import itertools
import multiprocessing
import os
import re
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import report
from benchmarks import cases, limits
from benchmarks.peers import INEXACT
from benchmarks.timing import raced, seconds
from tqdm import tqdm

from nearfield._runtime.options import thread_count

AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def _agreement(race, name, theirs, ours):
    """A peer's rounding may rank a few near-ties the other way."""
    slack = (2e-3 if name.endswith(INEXACT) else 1e-6) * np.nanmax(np.abs(ours), initial=0)
    return np.isclose(race.answer(theirs), ours, rtol=race.tolerance, atol=slack + race.slack).mean()


def score(case):
    with cases.thread_limit(case), warnings.catch_warnings(action="ignore"):
        race = cases.race(case)
        answer, ours = race.answer(own := race.ours()), seconds(race.ours)
        times, dissent = {}, []
        for name, peer in race.peers.items():
            result, times[name] = raced(peer)
            if (agreement := _agreement(race, name, result, answer)) < 0.995:
                dissent.append(f"{name} agrees on only {agreement:.1%} of {case}")
        for name, peer in race.approximate.items():
            result, time_taken = raced(peer)
            times[f"{name} ({race.grade(result, own)})"] = time_taken
        times |= {name: seconds(call) for name, call in race.references.items()}
        ours = min(ours, seconds(race.ours))  # before and after its peers, as they too had two chances
        least, limit = limits.least_seconds(*race.work) if race.work else (0, "")
    return report.Score(case, ours, times, least / ours, limit), dissent


def _on_avx2(chosen):
    os.environ.update(AVX2, OMP_NUM_THREADS=str(thread_count()))  # or a worker would take one thread
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(score, chosen))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases whose 'group: case' matches")
    parser.add_argument("--case", action="append", help="this case instead, such as 'nearest cosine 5000x300x96'")
    parser.add_argument("--random", type=int, metavar="COUNT", help="so many fresh cases instead")
    parser.add_argument("--seed", type=int, default=int(time.time()), help="of the fresh cases")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="rewrite the tables and the chart of this page")
    parser.add_argument("--avx2", action="store_true", help="narrow every library to AVX2")
    arguments = parser.parse_args()
    if arguments.avx2 and not AVX2.items() <= os.environ.items():  # libraries read these as they are imported
        os.execve(sys.executable, sys.orig_argv, os.environ | AVX2)
    groups = {"given": arguments.case} if arguments.case else cases.GROUPS
    if arguments.random:
        groups = {f"seed {arguments.seed}": cases.drawn(arguments.random, arguments.seed)}
    chosen = {
        group: members
        for group, every in groups.items()
        if (members := [case for case in every if re.search(arguments.pattern, f"{group}: {case}")])
    }
    scores, dissent = {}, []
    for case in tqdm(dict.fromkeys(case for members in chosen.values() for case in members), disable=None):
        scores[case], more = score(case)
        dissent += more
    by_group = {group: [scores[case] for case in members] for group, members in chosen.items()}
    print(report.text(by_group))
    if arguments.write:
        narrowed, more = zip(*_on_avx2(cases.GROUPS["any CPU"]), strict=True)
        dissent += itertools.chain(*more)
        report.write(by_group, narrowed, arguments.write)
    sys.exit("\n".join(dissent) or None)


if __name__ == "__main__":
    main()
