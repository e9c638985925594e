"""The error for a model that has no faithful translation."""


class ExportError(ValueError):
    """A model does something that its ONNX form could not."""

    @classmethod
    def varying(cls, what: str) -> "ExportError":
        return cls(
            f"Cannot export this model for inputs of any size: {what}.\n"
            "Name other axes in dynamic_axes, or pass dynamic_axes={} to keep the sizes of the example."
        )
