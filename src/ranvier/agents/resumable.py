"""The state of an agent, for its checkpoint."""

from typing import Any, ClassVar


class Resumable:
    """`parts` names the attributes that have a state of their own, and `counts` those that are plain values."""

    parts: ClassVar[tuple[str, ...]]
    counts: ClassVar[tuple[str, ...]]

    def state_dict(self) -> dict[str, Any]:
        parts = {name: getattr(self, name).state_dict() for name in self.parts}
        return parts | {name: getattr(self, name) for name in self.counts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name in self.parts:
            getattr(self, name).load_state_dict(state[name])
        vars(self).update({name: state[name] for name in self.counts})
