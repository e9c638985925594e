"""The errors that Ranvier raises itself. Each is also the built-in error that PyTorch code would catch."""


class ShapeError(ValueError, RuntimeError):
    """Shapes that do not fit together."""


class GradientError(RuntimeError):
    """A gradient that cannot be computed, or a write that would make one wrong."""


class TraceError(RuntimeError):
    """Code that would not mean the same under `rv.compile` as it does without it."""
