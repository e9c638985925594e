import ranvier as rv
from tests.manual import code_on


def test_the_examples_in_the_manual_run_and_learn():
    names = {}
    rv.manual_seed(0)
    exec(code_on("docs/layers.md"), names)
    assert names["loss"].item() < 0.01
    assert not names["output"][0, 2:].any()
    weight = rv.nn.Parameter(rv.ones(1))
    (3 * weight).sum().backward()
    names["Signum"]([weight], lr=0.25).step()
    assert weight.item() == 0.75
