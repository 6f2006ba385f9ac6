"""Centroid features in a Poisson model with exposure, on the RAND Health Insurance Experiment (via statsmodels).

Run it as `python doctor_visits.py [folder]`. The picture goes into the folder.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.linear_model import PoissonRegressor
from statsmodels.datasets import randhie

from nearfield import plot
from nearfield.features import CentroidFeatures, compare_features

years = randhie.load_pandas().data  # one row for each person and year
years = years.assign(
    health=np.select([years.hlthg == 1, years.hlthf == 1, years.hlthp == 1], ["good", "fair", "poor"], "excellent"),
    coinsurance=np.expm1(years.lncoins).round(),
    deductible=years.idp,
    incentive=np.exp(years.lpi).round(-1),
    limitation=years.physlm.round(),
    diseases=years.disea.round(),
)
rating_factors = ["health", "coinsurance", "deductible", "incentive", "limitation", "diseases"]
cells = years.groupby(rating_factors, as_index=False).mdvis.agg(frequency="mean", exposure="size")
print(f"{len(cells)} rating cells, {cells.exposure.sum()} person-years\n")

featurizer = CentroidFeatures(6, drop="first", random_state=0)
print(featurizer.fit(cells[rating_factors], sample_weight=cells.exposure).center_table(), end="\n\n")

result = compare_features(
    cells[rating_factors],
    cells.frequency,
    featurizer,
    model=PoissonRegressor(alpha=1e-4, solver="newton-cholesky"),
    scoring="neg_mean_poisson_deviance",
    sample_weight=cells.exposure,
)
print(result)
figure = plot.comparison(result).figure
figure.set_size_inches(7, 3.2)
figure.savefig(Path(sys.argv[1] if len(sys.argv) > 1 else ".") / "doctor_visits.png", dpi=90)
