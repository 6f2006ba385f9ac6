"""What the screen gains, and what it costs where it cannot prune. `python -m benchmarks.screening` prints both."""

from unittest import mock

import numpy as np

import nearfield as nf

from .timing import seconds


class Screening:
    params = (
        ("normal", "tight clusters", "far tighter clusters", "all equally far"),
        ("300x5000x768", "50000x256x128", "2000x20000x64"),
    )
    param_names = "data", "shape"

    def setup(self, data, shape):
        rng, (count, other_count, columns) = np.random.default_rng(0), map(int, shape.split("x"))
        X, Y = (rng.normal(size=(rows, columns)).astype(np.float32) for rows in (count, other_count))
        if data == "all equally far":
            X, Y = X * 1e-4, Y / np.linalg.norm(Y, axis=1, keepdims=True)
        elif data != "normal":
            middles = (30 if data == "tight clusters" else 3000) * X[:4]
            X, Y = (rows + middles[rng.integers(4, size=len(rows))] for rows in (X, Y))
        self.call = lambda: nf.nearest_two(X, Y)
        self.call()

    def track_time_over_unscreened(self, data, shape):
        screened, plain = [], []
        for _ in range(3):
            screened.append(seconds(self.call, 0.1))
            with mock.patch("nearfield._search.screen.route.is_worth_screening", return_value=False):
                plain.append(seconds(self.call, 0.1))
        return min(screened) / min(plain)

    track_time_over_unscreened.unit = "ratio"


if __name__ == "__main__":
    for data in Screening.params[0]:
        for shape in Screening.params[1]:
            (case := Screening()).setup(data, shape)
            print(f"{data}, {shape}: {case.track_time_over_unscreened(data, shape):.2f} of the time without a screen")
