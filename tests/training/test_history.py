import re

import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image

import ranvier as rv
from ranvier import nn, optim
from ranvier.training import History

HISTORY = History(epoch=[1, 2], lr=[0.1, 0.1], loss=[2.0, 1.0], val_loss=[2.5, 1.5])


def test_a_history_plots_itself_into_a_file(tmp_path):
    (axes,) = HISTORY.plot(tmp_path / "curves.png").axes
    assert [list(line.get_ydata()) for line in axes.lines] == [[2, 1], [2.5, 1.5]]
    with Image.open(tmp_path / "curves.png") as picture:
        assert picture.format == "PNG"


def test_without_a_file_the_plot_is_pyplots_to_show():
    pyplot.switch_backend("agg")
    figure = HISTORY.plot()
    assert pyplot.gcf() is figure
    pyplot.close(figure)


def test_a_history_alone_reports_its_curves_and_whether_it_underfits(tmp_path):
    HISTORY.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Learning curves" in page and "underfits" in page


@pytest.mark.parametrize(
    ("outputs", "loss", "expected"),
    [
        (2, "cross_entropy", "Calibration"),
        (1, "binary_cross_entropy_with_logits", "Calibration"),
        (1, "mse", "Residuals"),
    ],
)
def test_with_its_model_and_data_a_history_reports_test_figures(outputs, loss, expected, tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 3)).astype(np.float32)
    y = {"cross_entropy": (x[:, 0] > 0).astype(int), "mse": x[:, :1]}.get(loss, (x[:, :1] > 0).astype(np.float32))
    model, train, test = nn.Linear(3, outputs), (x[:200], y[:200]), (x[200:], y[200:])
    history = rv.fit(model, *train, loss=loss, optimizer=optim.Adam(model.parameters(), 0.1), epochs=40, progress=False)
    history.report(tmp_path / "report.html", model, train=train, test=test)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in (expected, "Linear model", "Column importance", "100 test examples"))
    assert re.search(r"This model</td>\s*<td[^>]*>(9\d\.\d%|100\.0%|0\.99\d|1\.000)<", page)
