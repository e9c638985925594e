import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import ranvier as rv
from ranvier import data
from ranvier.zoo import alexnet
from ranvier.zoo.alexnet import AlexNet, Settings


def in_pytorch():
    def pooled():
        return nn.ReLU(), nn.LocalResponseNorm(5, alpha=5e-4, beta=0.75, k=2), nn.MaxPool2d(3, 2)

    features = nn.Sequential(
        *(nn.Conv2d(3, 96, 11, 4), *pooled(), nn.Conv2d(96, 256, 5, 1, 2, groups=2), *pooled()),
        *(nn.Conv2d(256, 384, 3, 1, 1), nn.ReLU(), nn.Conv2d(384, 384, 3, 1, 1, groups=2), nn.ReLU()),
        *(nn.Conv2d(384, 256, 3, 1, 1, groups=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
    )
    classifier = nn.Sequential(
        *(nn.Linear(9216, 4096), nn.ReLU(), nn.Dropout(), nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout()),
        nn.Linear(4096, 1000),
    )
    return nn.ModuleDict({"features": features, "classifier": classifier})


def test_the_full_network_has_the_papers_size_and_takes_pytorchs_step():
    ours = AlexNet().eval()  # Without dropout, since the two libraries draw different random numbers.
    with torch.device("meta"):
        theirs = in_pytorch().eval()
    theirs.load_state_dict({key: torch.tensor(x.numpy()) for key, x in ours.state_dict().items()}, assign=True)
    assert sum(p.numel() for p in ours.parameters()) == sum(p.numel() for p in theirs.parameters()) == 60_965_224
    images, labels = np.random.default_rng(0).integers(0, 256, (2, 3, 227, 227), np.uint8), np.array([3, 999])
    optimizer = rv.optim.SGD(ours.parameters(), lr=1)

    @rv.compile
    def step(images, labels):
        optimizer.zero_grad()
        loss = rv.nn.functional.cross_entropy(ours(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    scores = theirs.classifier(theirs.features((torch.tensor(images) / 255 - 0.5) * 4).flatten(1))
    expected = nn.functional.cross_entropy(scores, torch.tensor(labels))
    expected.backward()
    assert step(images, labels).item() == pytest.approx(expected.item(), rel=1e-5)
    for after, (name, before) in zip(ours.parameters(), theirs.named_parameters(), strict=True):
        error = before.detach().numpy() - after.detach().numpy() - before.grad.numpy()
        # Rounding can tip a near tie in a ReLU or a pool, which moves a few gradients by much.
        assert np.linalg.norm(error) < 0.01 * np.linalg.norm(before.grad.numpy()), name


def stripes(root, count, seed=0):
    """Photos of stripes that lie flat or stand upright, in any colours."""
    rng = np.random.default_rng(seed)
    for name, axes in {"flat": (0, 1, 2), "upright": (1, 0, 2)}.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            bands = rng.integers(0, 256, (12, 1, 3), np.uint8).repeat(4, 0).repeat(40, 1)
            Image.fromarray(bands.transpose(axes)).save(root / name / f"{number}.png")
    return root


def test_a_run_on_a_folder_learns_and_its_model_names_a_new_photo(tmp_path, capsys):
    folder = stripes(tmp_path / "photos", 40)
    (folder / "flat" / "broken.png").write_bytes(b"")
    settings = Settings(
        data=str(folder), variant="reduced", epochs=8, batch_size=16, validation=0, out=tmp_path / "run"
    )
    assert alexnet.run(settings)["test_accuracy"] > 0.9
    assert "broken.png" in capsys.readouterr().out
    answers, _ = rv.load(tmp_path / "run" / "model.safetensors").classify(stripes(tmp_path / "new", 1, seed=1))
    assert [answer.label for answer in answers] == ["flat", "upright"]


def test_the_full_network_trains_on_windows_of_a_folders_photos_and_is_tested_on_its_test_folder(tmp_path):
    stripes(tmp_path / "train", 3), stripes(tmp_path / "test", 1)
    images, _ = alexnet.read_folder(tmp_path, alexnet.PHOTO_SIDE["full"])
    augment = alexnet.recipe(Settings(), "full")["augment"]
    assert augment(images.train_images, np.random.default_rng(0)).shape == (6, 3, 227, 227)
    assert augment.centre(images.test_images).shape == (2, 3, 227, 227)


def test_a_folder_of_one_class_is_refused(tmp_path):
    (stripes(tmp_path, 1) / "flat" / "0.png").unlink()
    with pytest.raises(data.DataError, match="only the class 'upright'"):
        alexnet.read_folder(tmp_path, 32)
