import re
from pathlib import Path

import ranvier as rv


def test_the_examples_in_the_manual_run_and_learn():
    text, names = (Path(__file__).parents[2] / "docs" / "layers.md").read_text(encoding="utf-8"), {}
    rv.manual_seed(0)
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)
    assert names["loss"].item() < 0.01
    assert not names["output"][0, 2:].any()
    weight = rv.nn.Parameter(rv.ones(1))
    (3 * weight).sum().backward()
    names["Signum"]([weight], lr=0.25).step()
    assert weight.item() == 0.75
