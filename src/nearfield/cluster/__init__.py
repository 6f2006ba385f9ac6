"""Clustering that uses the metric asked for, as scikit-learn estimators."""

from nearfield.cluster._birch import Birch
from nearfield.cluster._center_table import CenterTable
from nearfield.cluster._dbscan import DBSCAN
from nearfield.cluster._describe import Description, Profile, Trait, describe
from nearfield.cluster._fuzzy import FuzzyCMeans
from nearfield.cluster._hdbscan import HDBSCAN
from nearfield.cluster._hierarchy import AgglomerativeClustering, DivisiveClustering, linkage
from nearfield.cluster._kmeans import KMeans
from nearfield.cluster._kmedoids import KMedoids
from nearfield.cluster._plusplus import kmeans_plusplus
from nearfield.cluster._scan import Scan, scan_k

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "Birch",
    "CenterTable",
    "Description",
    "DivisiveClustering",
    "FuzzyCMeans",
    "KMeans",
    "KMedoids",
    "Profile",
    "Scan",
    "Trait",
    "describe",
    "kmeans_plusplus",
    "linkage",
    "scan_k",
]
