"""From a folder of photos, with one sub-folder a class, to a classifier, its report and its predictions."""

from ranvier.workflows.images.classifier import ImageClassifier
from ranvier.workflows.images.splitting import split_folder
from ranvier.workflows.images.training import Settings, run
from ranvier.workflows.images.using import evaluate, use

__all__ = ["ImageClassifier", "Settings", "evaluate", "run", "split_folder", "use"]
