import importlib.util
import inspect
import pkgutil
import re

import pytest

from ranvier import studies, zoo
from ranvier.cli.app import COMMANDS
from tests.manual import ROOT, code_on
from tests.studies.both import control_flags

INDEX, MANUAL = ((ROOT / "docs" / page).read_text(encoding="utf-8") for page in ("topics.md", "studies.md"))
PREFIXES = {"rv": "ranvier", "F": "ranvier.nn.functional"}


def rows(page):
    return [re.split(r"(?<!\\)\|", line)[1:-1] for line in page.splitlines() if line.startswith("| ")]


def exists(name):
    """Whether a command, or a dotted name with any arguments that it is shown with, is part of Ranvier."""
    match name.split():
        case ["ranvier", "study", study]:
            return study in studies.STUDIES
        case ["ranvier", "run", system]:
            return system in zoo.SYSTEMS and bool(importlib.util.find_spec(f"ranvier.zoo.{system.replace('-', '_')}"))
        case ["ranvier", command]:
            return command in COMMANDS and bool(importlib.util.find_spec(f"ranvier.cli.{command}"))
    prefix, rest = name.partition("(")[0].split(".", 1)
    try:
        found = pkgutil.resolve_name(f"{PREFIXES.get(prefix, f'ranvier.{prefix}')}.{rest}")
    except (AttributeError, ImportError):
        return False
    return all(argument in inspect.signature(found).parameters for argument in re.findall(r"(\w+)=", name))


def test_every_name_in_the_topic_index_exists():
    names = {name for row in rows(INDEX) for name in re.findall(r"`(.*?)`", "".join(row))}
    assert [name for name in sorted(names) if not exists(name)] == []
    assert {f"ranvier study {name}" for name in studies.STUDIES} <= names


@pytest.mark.parametrize(
    "name",
    ["nn.Lineal", "magic.wand", "rv.fit(patients=)", "ranvier study magic", "ranvier run magic", "ranvier magic"],
)
def test_a_name_that_does_not_exist_would_be_noticed(name):
    assert not exists(name)


def test_every_topic_names_its_code_or_a_command():
    topics = [row for row in rows(INDEX) if row[0].strip() != "Topic"]
    assert topics
    assert [topic for topic, *cells in topics if "`" not in "".join(cells)] == []


def test_the_manual_lists_each_study_with_its_control():
    listed = {row[0].strip(" `"): row[2].strip(" `") for row in rows(MANUAL) if len(row) == 4 and "`" in row[0]}
    assert listed == {name: control_flags(name) for name in studies.STUDIES}


def test_the_equivalences_in_the_index_hold():
    code = code_on("docs/topics.md")
    assert code.count("assert") == 3
    exec(code, {})


def test_the_examples_in_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "lesson"}
    exec(code_on("docs/studies.md"), names)
    assert names["result"].claims[0].holds and (tmp_path / "margins.png").exists()
    assert (tmp_path / "more-data.html").read_text(encoding="utf-8").count("Holds in all") == 1
