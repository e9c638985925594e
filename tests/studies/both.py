"""Running a study twice: as it is, and with the control that its own docstring names."""

import ast
import json
import re

from ranvier import studies


def control_flags(name):
    return re.search(r"The\scontrol\sis\s`(.*?)`", studies.load(name).__doc__)[1]


def control_of(name):
    pairs = re.findall(r"--([a-z-]+)\s*([\d.]*)", control_flags(name))
    return {flag.replace("-", "_"): ast.literal_eval(value or "True") for flag, value in pairs}


def both(name, **small):
    run, small = studies.load(name).run, {"seeds": 1, **small}
    effect, control = run(**small), run(**small | control_of(name))
    for result in (effect, control):
        json.dumps(result.record, allow_nan=False)
        assert all(re.search(r"\d", claim.evidence) and "nan" not in claim.evidence.split() for claim in result.claims)
    assert effect.pictures
    for picture in effect.pictures:
        for axes in picture.figure.axes:
            assert not axes.axison or axes.get_label() == "<colorbar>" or (axes.get_xlabel() and axes.get_ylabel())
    return effect, control


def verdicts(result):
    """A + for each claim that holds, and a - for each that does not."""
    return "".join("+" if claim.holds else "-" for claim in result.claims)
