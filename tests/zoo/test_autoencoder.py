import json

import numpy as np
import pytest
from PIL import Image

import ranvier as rv
from ranvier import data
from ranvier.cli import main
from ranvier.zoo import autoencoder
from ranvier.zoo.autoencoder import Denoiser, psnr


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("autoencoder")
    autoencoder.run(autoencoder.Settings(data="mnist-sample", epochs=1, batch_size=10, out=folder))
    return folder


def test_psnr_pools_the_error_before_taking_its_logarithm():
    one_perfect = np.stack([np.zeros((1, 2, 2)), np.full((1, 2, 2), 0.02**0.5)])
    assert psnr(one_perfect, np.zeros((2, 1, 2, 2), np.uint8)) == pytest.approx(20)


def test_a_short_run_beats_the_best_blur_and_median_filter(run):
    metrics = json.loads((run / "result.json").read_text())["metrics"]
    assert metrics["psnr"] > max(metrics["blur_psnr"], metrics["median_psnr"]) > metrics["noisy_psnr"]
    assert (run / "report.html").read_text(encoding="utf-8").count("<img") == 2


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 531)])
def test_an_image_of_any_size_is_cleaned_in_tiles_with_no_seams(shape):
    model, image = Denoiser(), np.random.default_rng(0).random(shape, np.float32)
    whole = rv.predict(model, image[:, None], compile=False)[:, 0]
    np.testing.assert_allclose(model.in_tiles(image), whole, atol=1e-6)
    assert model.clean(image).shape == shape


def test_fine_texture_with_little_noise_is_left_nearly_alone(run):
    rng = np.random.default_rng(0)
    stripes = rng.integers(60, 200, (1, 1, 40), np.uint8).repeat(40, 1)
    noisy = autoencoder.with_noise(stripes, rng, 0.01)
    assert autoencoder.noise_level(noisy) == pytest.approx(0.01, rel=0.15)
    assert psnr(rv.load(run / "model.safetensors").clean(noisy), stripes) > 38


def test_predict_cleans_a_colour_picture_and_overwrites_nothing(run, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    original = data.load("mnist-sample").test_images[:3, 0, :27].repeat(2, 2)
    noisy = autoencoder.with_noise(original, np.random.default_rng(0), 0.3)
    Image.fromarray((255 * noisy).astype(np.uint8).transpose(1, 2, 0)).save("noisy.png")
    assert main(["predict", str(run), "noisy.png"]) == 0
    cleaned = np.asarray(Image.open("noisy-clean.png")).transpose(2, 0, 1) / 255
    assert psnr(cleaned, original) > psnr(noisy, original) + 4

    before = (tmp_path / "noisy.png").read_bytes()
    assert main(["predict", str(run), "noisy.png", "--out", "noisy.png"]) == 1
    assert "already exists" in capsys.readouterr().err and (tmp_path / "noisy.png").read_bytes() == before
