import numpy as np
import pytest

import ranvier as rv
from ranvier import data
from ranvier.zoo import resnet
from ranvier.zoo.resnet import Block, ResNet


@pytest.mark.parametrize(("depth", "millions"), [(20, 0.27), (32, 0.46), (56, 0.85)])
def test_the_networks_have_the_papers_sizes_with_or_without_shortcuts(depth, millions):
    for plain in (False, True):
        parameters = list(ResNet(depth, plain).parameters())
        assert round(sum(parameter.numel() for parameter in parameters) / 1e6, 2) == millions
        assert sum(parameter.ndim > 1 for parameter in parameters) == depth


def test_a_block_that_adds_nothing_passes_its_input_on_only_if_it_has_a_shortcut():
    x = rv.rand(2, 4, 6, 6)

    def silenced(maps, has_shortcut):
        block = Block(4, maps, has_shortcut)
        rv.nn.init.zeros_(block.norm2.weight)
        return block(x).detach().numpy()

    np.testing.assert_array_equal(silenced(4, True), x)
    np.testing.assert_array_equal(silenced(8, True), np.concatenate([x[:, :, ::2, ::2], np.zeros((2, 4, 3, 3))], 1))
    assert not silenced(4, False).any()


def test_a_short_run_learns_and_leaves_a_model_that_can_be_used(tmp_path, capsys):
    metrics = resnet.run(resnet.Settings(data="mnist-sample", depth=8, epochs=1, shift=0, batch_size=16, out=tmp_path))
    assert metrics["test_accuracy"] > 0.7
    assert "91.25%" in capsys.readouterr().out
    model, sample = rv.load(tmp_path / "model.safetensors"), data.load("mnist-sample")
    assert (rv.predict(model, sample.test_images).argmax(1) == sample.test_labels).mean() == metrics["test_accuracy"]
