"""The manual's code, for the tests that run it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def code_on(page, language="python"):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    return "\n".join(blocks)
