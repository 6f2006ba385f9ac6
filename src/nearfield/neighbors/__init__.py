"""scikit-learn's nearest-neighbour estimators, exact and on `nearfield.Index`. See :doc:`/back_end`."""

from nearfield.neighbors._imputer import KNNImputer
from nearfield.neighbors._outliers import LocalOutlierFactor
from nearfield.neighbors._searches import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer
from nearfield.neighbors._supervised import KNeighborsClassifier, KNeighborsRegressor

__all__ = [
    "KNNImputer",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
]
