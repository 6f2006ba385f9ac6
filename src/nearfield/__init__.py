"""Exact, very fast distances, nearest centres and membership weights."""

from nearfield._api.centers import Nearest, NearestTwo, membership, nearest, nearest_two
from nearfield._api.mahalanobis import Mahalanobis
from nearfield._api.matrices import cdist, paired, pdist, similarity
from nearfield._runtime.options import set_options

__version__ = "0.1.0"

__all__ = [
    "Mahalanobis",
    "Nearest",
    "NearestTwo",
    "cdist",
    "membership",
    "nearest",
    "nearest_two",
    "paired",
    "pdist",
    "set_options",
    "similarity",
]
