"""The folder that every training command leaves, and the settings that they all share."""

import dataclasses
import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

from ranvier.core import ranks
from ranvier.core.devices import checked
from ranvier.io.atomic import replacing

RUNS = Path("runs")


class RunFolderError(OSError):
    """A run that cannot start, or go on, in the folder that it was given."""


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """What every command that trains can be told."""

    seed: int = 0
    """The same seed gives the same run."""
    out: Path | None = None
    """The folder for the results. By default a new one under ./runs."""
    time_limit: float | None = None
    """Stop training after this many seconds, and evaluate what there is."""
    resume: bool = False
    """Go on with the run in --out, or else the newest under ./runs, with the settings that it began with."""
    device: str | None = None
    """Where compiled steps run: cpu, cuda or xla. By default the CPU."""

    def __post_init__(self) -> None:
        checked(self.device)
        self.require("time_limit", self.time_limit is None or self.time_limit > 0, "a number of seconds above 0")

    def require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise ValueError(f"{_flag(name)} must be {expected}, but got {getattr(self, name)}.")


Settings = TypeVar("Settings", bound=RunSettings)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _recorded(settings: RunSettings) -> dict[str, Any]:
    """The settings that decide the result, as JSON gives them back."""
    values = dataclasses.asdict(settings)
    kept = {name: value for name, value in values.items() if name not in ("out", "time_limit", "resume", "device")}
    return json.loads(json.dumps(kept, default=str))


class RunFolder(Generic[Settings]):
    """Where one run of `system` keeps its files. Nothing is written before `claim`."""

    def __init__(self, system: str, settings: Settings) -> None:
        self.system, self.settings = system, settings
        self._has_trained = False  # Whether the run that is being resumed had already left a model with its results.
        if ranks.is_first():
            self._choose(settings)
        else:  # Under mpiexec, what the other ranks write is thrown away.
            self._scratch = TemporaryDirectory()
            self.path = Path(self._scratch.name)
        self.settings = ranks.from_first(self.settings)

    def _choose(self, settings: Settings) -> None:
        self.path = Path(settings.out).expanduser() if settings.out else self._default_path()
        if self.path.is_file():
            raise RunFolderError(f"--out names a folder for the results, but {self.path} is a file.")
        if settings.resume:
            self.settings = self._as_begun(settings)
        elif any(file.exists() for file in (self.result, self.model, self.report, self.checkpoint)):
            offer = ", or go on with --resume" if self.checkpoint.exists() else ""
            raise RunFolderError(f"{self.path} already holds a run. Choose another --out{offer}.")

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def resume_flags(self) -> str:
        """What to add to the command to go on with this run."""
        return f"--out {shlex.quote(str(self.path))} --resume"

    @property
    def recorded_settings(self) -> dict[str, Any]:
        return _recorded(self.settings)

    def _default_path(self) -> Path:
        numbers = [path.name.removeprefix(f"{self.system}-") for path in RUNS.glob(f"{self.system}-*")]
        newest = max((int(number) for number in numbers if number.isdecimal()), default=0)
        if self.settings.resume and not newest:
            raise RunFolderError(f"There is no {self.system} run under ./{RUNS} to resume. Name its folder with --out.")
        return RUNS / f"{self.system}-{newest if self.settings.resume else newest + 1}"

    def _as_begun(self, settings: Settings) -> Settings:
        """The settings of the run in this folder. Those given again must agree with them."""
        defaults = _recorded(type(settings)())
        try:
            earlier = json.loads(self.result.read_text(encoding="utf-8"))
            # A flag that the record lacks did not exist then.
            system, begun = earlier["system"], {name: earlier["settings"].get(name, x) for name, x in defaults.items()}
            self._has_trained = earlier["status"] in ("finished", "time limit") and self.model.exists()
        except FileNotFoundError:
            raise RunFolderError(
                f"There is no run to resume in {self.path}. Leave out --resume to start one."
            ) from None
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise self._damage() from None
        if system != self.system:
            raise RunFolderError(f"{self.path} holds a run of {system}, not of {self.system}.")
        for name, value in _recorded(settings).items():
            if value not in (begun[name], defaults[name]):
                flag = _flag(name)
                raise RunFolderError(
                    f"The run in {self.path} began with {flag} {begun[name]}, not {value}. "
                    f"Leave out {flag} to go on with it, or --resume to start another."
                )
        try:
            return dataclasses.replace(settings, **begun)
        except TypeError:
            raise self._damage() from None

    def _damage(self) -> RunFolderError:
        return RunFolderError(f"{self.result} is not the record of a {self.system} run, or is damaged.")

    def require_checkpoint(self) -> None:
        if self._has_trained and not self.checkpoint.exists():
            raise RunFolderError(
                f"{self.checkpoint} is gone, so resuming would begin again and replace the trained model. "
                "Leave out --resume, and choose another --out."
            )

    def claim(self) -> None:
        """Make the folder this run's own. Of two runs that start at once, only one gets it."""
        if self.settings.resume:
            return
        while True:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self.result.touch(exist_ok=False)
            except FileExistsError:
                if self.settings.out:
                    raise RunFolderError(
                        f"Another run has just started in {self.path}. Choose another --out."
                    ) from None
                self.path = self._default_path()
            else:
                return self.record("training", history={}, metrics={})

    def record(self, status: str, **entries: Any) -> None:
        """Write result.json."""
        result = {"system": self.system, "status": status, "settings": self.recorded_settings, **entries}
        with replacing(self.result) as temporary:
            temporary.write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
