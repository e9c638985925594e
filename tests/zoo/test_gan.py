import json

import numpy as np
import pytest
from PIL import Image

import ranvier as rv
from ranvier import data
from ranvier.cli import main
from ranvier.zoo import gan

SAMPLE = data.load("mnist-sample")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gan")
    gan.run(gan.Settings(data="mnist-sample", epochs=3, batch_size=20, out=folder))
    return folder


@pytest.mark.parametrize("loss", ["minimax", "non-saturating"])
def test_each_player_gets_the_gradient_of_its_own_loss_in_the_paper(loss):
    game, images = gan.Game(loss), rv.tensor(SAMPLE.train_images[:4])
    D, G = game.discriminator, game.generator
    rv.manual_seed(1)
    sum(game(images)).mean().backward()
    rv.manual_seed(1)
    real, fake = D(images / 255).sigmoid(), D(G(rv.randn(4, gan.LATENT))).sigmoid()
    own = [(D, -real.log() - (1 - fake).log()), (G, (1 - fake).log() if loss == "minimax" else -fake.log())]
    for player, value in own:
        weights = list(player.parameters())
        expected = rv.cat([grad.flatten() for grad in rv.autograd.grad(value.mean(), weights, retain_graph=True)])
        assert (rv.cat([weight.grad.flatten() for weight in weights]) - expected).norm() < 1e-4 * expected.norm()


def test_an_interpolation_joins_its_ends_through_codes_of_the_usual_length():
    start, end = gan.random_codes(200).reshape(2, 100, -1)
    path = gan.between(start, end, 5)
    np.testing.assert_allclose(path[:, [0, -1]], np.stack([start, end], 1), atol=1e-6)
    np.testing.assert_allclose(path.std((0, 2)), 1, atol=0.05)


def test_a_short_run_learns_to_draw_and_tracks_its_coverage(run):
    result = json.loads((run / "result.json").read_text())
    assert result["metrics"]["judge_accuracy"] > 0.9
    np.testing.assert_allclose(np.sum([result["history"][f"share_{digit}"] for digit in range(10)], 0), [1, 1, 1])
    drawn, real = rv.load(run / "model.safetensors").draw(gan.random_codes(200)), SAMPLE.test_images / 255
    assert np.corrcoef(drawn.mean(0).ravel(), real.mean(0).ravel())[0, 1] > 0.9
    assert drawn.std(0).mean() > 0.6 * real.std(0).mean()
    assert (run / "report.html").read_text(encoding="utf-8").count("<img") == 5


def test_predict_draws_a_sheet_that_begins_with_a_copy_of_the_users_digit(run, tmp_path):
    digit, sheet = SAMPLE.test_images[SAMPLE.test_labels == 0][0, 0], tmp_path / "sheet.png"
    Image.fromarray(255 - digit).save(tmp_path / "mine.png")
    assert main(["predict", str(run), str(tmp_path / "mine.png"), "--out", str(sheet)]) == 0
    row = np.asarray(Image.open(sheet))
    assert row.shape == (28, 16 * 28) and np.corrcoef(row[:, :28].ravel(), digit.ravel())[0, 1] > 0.75
    assert main(["predict", str(run), "--out", str(sheet)]) == 1
    assert np.array_equal(Image.open(sheet), row)
