"""Race every case against its peers in one run, check that the answers agree, and print the ratios."""

import argparse
import re
import statistics
import warnings

import numpy as np
from benchmarks import cases


def ratio_of(case):
    race = cases.race(case)
    answer = race.answer(race.ours())
    ours = cases.seconds(race.ours)
    times = {}
    for name, peer in race.peers.items():
        # A peer's rounding may rank a few near-ties the other way.
        agreement = np.isclose(race.answer(peer()), answer, rtol=race.tolerance, atol=1e-6).mean()
        assert agreement > 0.999, f"{name} agrees on only {agreement:.1%} of {case}"
        times[name] = cases.seconds(peer)
    peers = "  ".join(f"{name} {time * 1e3:.4g} ms = {time / ours:.1f}x" for name, time in times.items())
    print(f"  {case:<48} {ours * 1e3:9.4g} ms   {peers}", flush=True)
    return min(times.values()) / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the cases whose 'group: case' matches")
    warnings.filterwarnings("ignore", "The fit collapsed")
    pattern = parser.parse_args().pattern
    for group, members in cases.GROUPS.items():
        if chosen := [case for case in members if re.search(pattern, f"{group}: {case}")]:
            print(group)
            ratios = list(map(ratio_of, chosen))
            print(f"  geometric mean {statistics.geometric_mean(ratios):.1f}x, worst {min(ratios):.1f}x")


if __name__ == "__main__":
    main()
