"""`ranvier study`: check one claim by experiment, or all of them."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ranvier import studies
from ranvier.cli.parsing import call, pick

_OUT = inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Path | None)
_OUT_HELP = "out: The folder for report.html and result.json. By default a new one under ./runs."


def _folder(name: str, out: Path | None) -> Any:
    from ranvier.report import RunFolder, RunSettings

    return RunFolder(f"study-{name}", RunSettings(out=out))


def _one(name: str, arguments: Sequence[str]) -> None:
    run = studies.load(name).run

    def command(*, out: Path | None = None, **settings: Any) -> None:
        folder = _folder(name, out)
        print(f"Running {name}...", file=sys.stderr)
        result = run(**settings)
        print(result, flush=True)
        folder.claim()
        folder.record("finished", **result.record)
        result.save(folder.report)
        print(f"\nThe figures are in {folder.report}")

    command.__doc__ = f"{run.__doc__}\n    {_OUT_HELP}"
    vars(command)["__signature__"] = inspect.Signature([*inspect.signature(run).parameters.values(), _OUT])
    call(f"ranvier study {name}", command, arguments)


def _all(*, seed: int = 0, out: Path | None = None) -> None:
    """Run every study with its default settings, and write them all on one page.

    Args:
        seed: The first seed of each study.
        out: The folder for report.html and result.json. By default a new one under ./runs.
    """
    from ranvier.studies.kit import write_page

    folder, results = _folder("all", out), []
    width = max(map(len, studies.STUDIES))
    for number, name in enumerate(studies.STUDIES, 1):
        results.append(result := studies.load(name).run(seed=seed))
        if number == 1:
            folder.claim()
            print(f"Each study is added to {folder.report} as it finishes.", file=sys.stderr)
        _record(folder, {each.name: each.record for each in results}, seed)
        write_page(folder.report, results)
        print(f"{number:2}/{len(studies.STUDIES)} {name:{width}} {result.seconds:5.1f} s  {result.tally}", flush=True)
    print(f"\nThe findings are in {folder.report}")


def _record(folder: Any, records: Mapping[str, Any], seed: int) -> None:
    status = "finished" if len(records) == len(studies.STUDIES) else "unfinished"
    metrics = {name: record["metrics"] for name, record in records.items()}
    rest = {name: {key: value for key, value in each.items() if key != "metrics"} for name, each in records.items()}
    folder.record(status, settings={"seed": seed}, studies=rest, metrics=metrics)


def main(arguments: Sequence[str]) -> None:
    choices = {**studies.STUDIES, "all": "Every study, on one page."}
    name = pick("ranvier study", "study", choices, arguments)
    if name == "all":
        call("ranvier study all", _all, arguments[1:])
    elif name:
        _one(name, arguments[1:])
