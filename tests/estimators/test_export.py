import io

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from ranvier import nn
from ranvier.estimators import NeuralClassifier, NeuralRegressor


def run_exported(model, X):
    file = io.BytesIO()
    model.export_onnx(file)
    session = onnxruntime.InferenceSession(file.getvalue())
    feed = {given.name: X if given.name == "X" else as_input(X[given.name], given) for given in session.get_inputs()}
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed)))


def as_input(values, given):
    if given.type == "tensor(string)":
        return values.astype(str).fillna("").to_numpy(object)
    if values.dtype.kind == "M":
        values = (values - pd.Timestamp(0)).dt.total_seconds()
    return values.to_numpy(float)


@pytest.mark.parametrize("rows", [1, 300])
def test_raw_columns_give_the_same_answers_at_any_batch_size(classifier, regressor, test, rows):
    frame = test[0][:rows].copy()
    frame.loc[1:3, ["size", "country", "day"]] = None
    frame.loc[4:5, ["size", "country"]] = np.inf, "FR"
    classes = run_exported(classifier, frame)
    assert np.allclose(classes["probabilities"], classifier.predict_proba(frame), atol=1e-5)
    assert np.array_equal(classes["prediction"], classifier.predict(frame))
    assert np.allclose(run_exported(regressor, frame)["prediction"], regressor.predict(frame), rtol=1e-5)


def test_a_matrix_is_one_input(points, small):
    X = np.c_[np.ones(300), np.where(points > 2, np.nan, points)]
    model = NeuralClassifier(**small | {"epochs": 2}, batch_norm=True).fit(X, points[:, :2] > 0)
    outputs = run_exported(model, X)
    assert np.allclose(outputs["probabilities"], model.predict_proba(X), atol=1e-5)
    assert np.array_equal(outputs["prediction"], model.predict(X))


def test_a_module_of_the_users_own_is_exported_with_its_one_hot_columns(train):
    frame = train[0][["country", "member"]].rename(columns={"member": "prediction"})
    model = NeuralRegressor(module=nn.Linear, epochs=2).fit(frame, train[1])
    assert np.allclose(run_exported(model, frame)["prediction_"], model.predict(frame), rtol=1e-5)
    binary = NeuralClassifier(module=nn.Linear, epochs=2).fit(frame, train[1] > 60)
    assert np.allclose(run_exported(binary, frame)["probabilities"], binary.predict_proba(frame), atol=1e-6)
