"""The scoreboard as text, and as the tables and the chart of the performance page."""

import re
from statistics import geometric_mean
from typing import NamedTuple

from benchmarks.peers import INEXACT

TARGET = 2
_LISTED = "main", "any CPU", "index", "building an index", "skipping", "estimators"  # the page shows all their cases


class Score(NamedTuple):
    case: str
    seconds: float
    peers: dict[str, float]
    share: float
    """Of the measured `limit`, arithmetic or memory. A screen does less arithmetic, and so may pass 1."""
    limit: str

    @property
    def fastest(self):
        """An inexact matrix is shown, but is not the same job."""
        return min((name for name in self.peers if not name.endswith(INEXACT)), key=self.peers.get)

    @property
    def ratio(self):
        return self.peers[self.fastest] / self.seconds

    @property
    def ratios(self):
        """Each peer's, from the fastest."""
        return [(name, _times(self.peers[name] / self.seconds)) for name in sorted(self.peers, key=self.peers.get)]

    @property
    def over_scipy(self):
        return self.peers.get("SciPy", 0) / self.seconds

    @property
    def of_limit(self):
        return f"{self.share:.0%} of {self.limit}" if self.share >= 0.01 else ""


def _times(ratio):
    return "" if not ratio else f"{ratio:.1f}x" if ratio < 9.95 else f"{float(f'{ratio:.2g}'):,.0f}x"


def _duration(seconds):
    return (
        f"{seconds * 1e6:.3g} µs"
        if seconds < 0.9995e-3
        else f"{seconds * 1e3:.3g} ms"
        if seconds < 0.9995
        else f"{seconds:.3g} s"
    )


def _worst_first(groups):
    return sorted({score.case: score for scores in groups.values() for score in scores}.values(), key=lambda s: s.ratio)


def _summary(scores):
    over_scipy = [score.over_scipy for score in scores if score.over_scipy]
    ratios = [score.ratio for score in scores]
    return map(_times, (over_scipy and geometric_mean(over_scipy), geometric_mean(ratios), min(ratios)))


def text(groups):
    lines = []
    for score in _worst_first(groups):
        ratios = ", ".join(f"{name} {ratio}" for name, ratio in score.ratios)
        limit = score.of_limit and f"  [{score.of_limit}]"
        lines.append(f"{_times(score.ratio):>6}  {score.case:<56} {_duration(score.seconds):>8}  {ratios}{limit}")
    lines.append(f"\n{INEXACT} inexact\n{'Geometric means':<24}{'SciPy':>8}{'fastest':>8}{'worst':>8}")
    for group, scores in groups.items():
        lines.append(f"{group:<24}" + "".join(f"{ratio:>8}" for ratio in _summary(scores)))
    return "\n".join(lines)


def _table(header, alignment, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [header.split(", "), alignment.split(), *rows])


def _cases_table(scores, brief=False):
    if brief:
        rows = (
            [s.case, _duration(s.seconds), ", ".join(f"{name} {ratio}" for name, ratio in s.ratios[:3])] for s in scores
        )
        return _table("Case, Time, The fastest peers", "--- --: ---", rows)
    rows = (
        [s.case, _duration(s.seconds), _times(s.over_scipy), s.fastest, _times(s.ratio), s.of_limit] for s in scores
    )
    return _table("Case, Time, SciPy, Fastest peer, Ratio, Share of the limit", "--- --: --: --- --: ---", rows)


def _chart(scores, path):
    from matplotlib.figure import Figure

    scores = sorted(scores, key=lambda score: score.ratio)
    figure = Figure((8, 1 + len(scores) / 4.5), layout="constrained")
    axes, cases = figure.subplots(), [score.case for score in scores]
    bars = axes.barh(cases, [score.ratio - 1 for score in scores], left=1, height=0.7, color="#2b6cb0")
    labels = [f"{_times(score.ratio)} {score.fastest}" for score in scores]
    axes.bar_label(bars, labels, padding=3, fontsize=8, bbox={"color": "white", "pad": 0})
    axes.axvline(TARGET, color="0.4", linestyle=":", zorder=0)
    axes.set(xscale="log", xlim=(1, 12 * scores[-1].ratio), xlabel="The fastest peer's time over nearfield's")
    axes.margins(y=0.01)
    axes.xaxis.set_major_formatter("{x:,.0f}x")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def write(groups, on_avx2, page):
    """Fill the parts of the page that lie between comments such as `<!-- groups -->` and `<!-- end -->`."""
    summaries = ([group, str(len(scores)), *_summary(scores)] for group, scores in groups.items())
    listed = {score.case for group in _LISTED for score in groups[group]}
    short = [score for score in _worst_first(groups) if round(score.ratio, 1) < TARGET and score.case not in listed]
    wide = [score for score in groups["main"] + groups["cdist"] if "X @ Y.T*" in score.peers]
    parts = {
        "main": _cases_table(groups["main"]),
        "index": _cases_table(groups["index"] + groups["building an index"], brief=True),
        "skipping": _cases_table(groups["skipping"], brief=True),
        "estimators": _cases_table(groups["estimators"], brief=True),
        "cpus": _table(
            "Case, AVX-512, Fastest peer, AVX2, Fastest peer",
            "--- --: --- --: ---",
            (
                [
                    pair[0].case,
                    *(cell for s in pair for cell in (_duration(s.seconds), f"{s.fastest} {_times(s.ratio)}")),
                ]
                for pair in zip(groups["any CPU"], on_avx2, strict=True)
            ),
        ),
        "groups": _table("Group, Cases, SciPy, Fastest peer, Worst", "--- --: --: --: --:", summaries),
        "short": _cases_table(short, brief=True),
        "product": _table(
            "Case, Time, Bare product",
            "--- --: --:",
            ([s.case, _duration(s.seconds), _duration(s.peers["X @ Y.T*"])] for s in wide),
        ),
    }
    pattern = r"(<!-- (\w+) -->\n).*?(<!-- end -->)"
    page.write_text(re.sub(pattern, lambda at: f"{at[1]}{parts[at[2]]}\n{at[3]}", page.read_text(), flags=re.DOTALL))
    _chart(groups["main"], page.parent / "images" / "scoreboard.png")
