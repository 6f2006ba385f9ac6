"""The main job on the Breast Cancer Wisconsin data (Wolberg, Street and Mangasarian), then a race against SciPy."""

import timeit

import numpy as np
from scipy.spatial import distance
from sklearn.datasets import load_breast_cancer

import nearfield as nf

cancer = load_breast_cancer()
records = (cancer.data - cancer.data.mean(axis=0)) / cancer.data.std(axis=0)
centers = np.array([records[cancer.target == label].mean(axis=0) for label in (0, 1)])

print("Compiling the kernels takes a few seconds, the first time only.\n")
profile = nf.cdist(records, centers)
found = nf.nearest_two(records, centers)
weights = nf.membership(records, centers)

print(f"{'record':>6} {'to malignant':>13} {'to benign':>10} {'nearest':>10} {'gap':>6}  weights")
for row in (0, 1, 19, 20, int(found.gap.argmin())):
    distances = f"{profile[row, 0]:13.2f} {profile[row, 1]:10.2f}"
    nearest = cancer.target_names[found.index[row]]
    print(f"{row:6} {distances} {nearest:>10} {found.gap[row]:6.2f}  {weights[row].round(2)}")
matches = np.sum(found.index == cancer.target)
print(f"\nThe nearest class mean matches the diagnosis for {matches} of {len(records)} records.")

many, others = np.tile(records, (20, 1)), records[:256] + 0.5


def weights_with_scipy():
    inverse = distance.cdist(many, others) ** -2
    return inverse / inverse.sum(axis=1, keepdims=True)


RACES = {
    "cdist": (lambda: nf.cdist(many, others), lambda: distance.cdist(many, others)),
    "nearest_two": (lambda: nf.nearest_two(many, others), lambda: distance.cdist(many, others).argpartition(1)),
    "membership": (lambda: nf.membership(many, others), weights_with_scipy),
}
print(f"\n{len(many)} records x {len(others)} centres x {many.shape[1]} columns, best of 5:")
for name, calls in RACES.items():
    ours, scipy = (1000 * min(timeit.repeat(call, number=1, repeat=5)) for call in calls)
    print(f"{name:>12} {ours:6.1f} ms, with SciPy {scipy:6.1f} ms: {scipy / ours:.0f}x faster")
