from matplotlib import pyplot
from PIL import Image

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
