"""The neighbour estimators beside scikit-learn's and its Intel extension's. They are fitted to Y and asked about X."""

import numpy as np
import sklearn.impute
import sklearn.neighbors

from nearfield import neighbors
from nearfield._runtime.options import thread_count

from .peers import installed
from .races import Race


def _race(name, use, params, tolerance=1e-4):
    """`use(unfitted estimator)` gives the call to time."""

    def call(home):
        return use(getattr(home, name)(n_jobs=thread_count(), **params))

    peers = {"scikit-learn": call(sklearn.neighbors)}
    peers |= {peer: make() for peer, make in installed("sklearnex.neighbors", intelex=call).items()}
    return Race(call(neighbors), peers, tolerance=tolerance)


def _classes(Y):
    return (Y[:, 0] > np.median(Y[:, 0])) + 2 * (Y[:, 1] > np.median(Y[:, 1]))


def classify(X, Y, params):
    classes = _classes(Y)
    return _race("KNeighborsClassifier", lambda model: lambda: model.fit(Y, classes).predict(X), params)


def classify_one(X, Y, params):
    def fitted(model):
        model.set_params(n_jobs=None).fit(Y, _classes(Y))
        return lambda: model.predict(X)

    return _race("KNeighborsClassifier", fitted, params)


def regress(X, Y, params):
    return _race("KNeighborsRegressor", lambda model: lambda: model.fit(Y, Y[:, 0]).predict(X), params, 1e-3)


def outliers(X, Y, params):
    return _race("LocalOutlierFactor", lambda model: lambda: model.fit_predict(X), params)


def impute(X, Y, params):
    X = np.where(np.random.default_rng(0).uniform(size=X.shape) < 0.05, np.nan, X)
    peers = {"scikit-learn": lambda: sklearn.impute.KNNImputer().fit_transform(X)}
    return Race(lambda: neighbors.KNNImputer().fit_transform(X), peers)
