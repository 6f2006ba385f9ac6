"""Exact, very fast distances, nearest centres and membership weights."""

from nearfield._api.axioms import MetricCheck, Verdict, check_metric
from nearfield._api.centers import membership, nearest, nearest_two
from nearfield._api.index import Index
from nearfield._api.matrices import cdist, paired, pdist, similarity
from nearfield._api.neighbors import kneighbors, radius_neighbors
from nearfield._api.queries import Nearest, NearestTwo, Neighbors
from nearfield._api.silhouette import silhouette_samples, silhouette_score
from nearfield._api.warming import precompile
from nearfield._metrics.elementwise import ElementwiseMetric, elementwise_metric
from nearfield._metrics.gower import Gower
from nearfield._metrics.mahalanobis import Mahalanobis
from nearfield._metrics.mixed import MixedEuclidean
from nearfield._runtime.memory import TooLargeError
from nearfield._runtime.options import set_options

__version__ = "0.1.0"

__all__ = [
    "ElementwiseMetric",
    "Gower",
    "Index",
    "Mahalanobis",
    "MetricCheck",
    "MixedEuclidean",
    "Nearest",
    "NearestTwo",
    "Neighbors",
    "TooLargeError",
    "Verdict",
    "cdist",
    "check_metric",
    "elementwise_metric",
    "kneighbors",
    "membership",
    "nearest",
    "nearest_two",
    "paired",
    "pdist",
    "precompile",
    "radius_neighbors",
    "set_options",
    "silhouette_samples",
    "silhouette_score",
    "similarity",
]
