"""The classes, other than layers, that a file can name. Loading one imports nothing else."""

import pkgutil
from collections.abc import Mapping

from ranvier.io.container import FormatError

# Modules. Like a layer, each keeps every argument of its constructor as an attribute of the same name.
MODELS = {
    "lenet5": "ranvier.zoo.lenet5:LeNet5",
    "zipcode": "ranvier.zoo.zipcode:ZipCodeNet",
    "mlp": "ranvier.zoo.mlp:MLP",
    "alexnet": "ranvier.zoo.alexnet:AlexNet",
    "resnet": "ranvier.zoo.resnet:ResNet",
    "autoencoder": "ranvier.zoo.autoencoder:Denoiser",
    "gan": "ranvier.zoo.gan:Generator",
    "nettalk": "ranvier.zoo.nettalk:NETtalk",
    "lstm": "ranvier.zoo.lstm:CharacterModel",
    "alvinn": "ranvier.zoo.alvinn:ALVINN",
    "dqn": "ranvier.zoo.dqn:QNetwork",
    "alphago zero": "ranvier.zoo.alphago_zero:PolicyValueNetwork",
    "imagenet resnet": "ranvier.vision.models:ResNet",
    "image classifier": "ranvier.workflows.images:ImageClassifier",
    "table network": "ranvier.estimators:TableNetwork",
}

# Other objects. Each is saved as the dict that its `__getstate__` gives, and its constructor is not called on loading.
OBJECTS = {
    "neural classifier": "ranvier.estimators:NeuralClassifier",
    "neural regressor": "ranvier.estimators:NeuralRegressor",
    "table encoder": "ranvier.estimators:TableEncoder",
    "table model": "ranvier.workflows.tables:TableModel",
    "perceptron": "ranvier.classic:Perceptron",
    "delta rule": "ranvier.classic:DeltaRule",
    "linear machine": "ranvier.classic:LinearMachine",
    "svm": "ranvier.classic:SVM",
    "word2vec": "ranvier.classic:Word2Vec",
}


def kind_of(cls: type, table: Mapping[str, str]) -> str | None:
    """The name under which `table` lists exactly this class."""
    if cls.__module__.startswith("ranvier."):
        for kind, home in table.items():
            if home.endswith(f":{cls.__name__}") and pkgutil.resolve_name(home) is cls:
                return kind
    return None


def class_of(kind: str, table: Mapping[str, str]) -> type:
    if kind not in table:
        raise FormatError.unknown(f"a layer or model called {kind!r}")
    return pkgutil.resolve_name(table[kind])
