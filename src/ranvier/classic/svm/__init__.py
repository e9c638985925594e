"""Support vector machines. `problem` is solved by `small`, `decomposition`, `linear` or `subgradient`."""

from ranvier.classic.svm.estimator import SVM

__all__ = ["SVM"]
