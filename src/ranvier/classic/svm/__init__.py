"""Support vector machines. `problem` states what is solved; `decomposition`, `linear` and `subgradient` solve it."""

from ranvier.classic.svm.estimator import SVM

__all__ = ["SVM"]
