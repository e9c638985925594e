import numpy as np
import pandas as pd
import pytest

from ranvier.estimators import NeuralClassifier, NeuralRegressor


def _shop(rows, seed):
    """A frame with every kind of column, and an amount that depends on the size, the country and the weekday."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "order id": np.arange(rows) + 10_000 * seed,
            "size": rng.normal(50, 10, rows),
            "country": rng.choice(["NA", "DE", "<script>"], rows),
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
            "age": np.where(rng.random(rows) < 0.2, np.nan, rng.integers(18, 80, rows)),
            "member": rng.random(rows) < 0.5,
            "shop": "main",
        }
    )
    amount = frame["size"] + 20 * (frame["country"] == "NA") + 15 * (frame["day"].dt.day_of_week == 5)
    return frame, amount.to_numpy() + rng.normal(0, 2, rows)


def _bands(amount):
    return np.array(["low", "middle", "high"])[np.digitize(amount, [50, 65])]


@pytest.fixture(scope="session")
def train():
    frame, amount = _shop(600, 0)
    return frame, amount, _bands(amount)


@pytest.fixture(scope="session")
def test():
    frame, amount = _shop(2000, 1)
    return frame, amount, _bands(amount)


@pytest.fixture(scope="session")
def regressor(train):
    return NeuralRegressor(random_state=0).fit(train[0], train[1])


@pytest.fixture(scope="session")
def classifier(train):
    return NeuralClassifier(random_state=0).fit(train[0], train[2])


@pytest.fixture(scope="session")
def points():
    return np.random.default_rng(0).normal(size=(300, 4))


@pytest.fixture(scope="session")
def small():
    """Settings that tests share, so that they share kernels."""
    return {"hidden_layers": (16,), "epochs": 12, "learning_rate": 0.03, "random_state": 0}
