"""`ranvier export`: write a saved model as ONNX."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from ranvier.cli.loading import load_model
from ranvier.cli.parsing import call
from ranvier.core.extras import require

Shape = Annotated[list[int] | None, Parameter(consume_multiple=True)]


def _rows(role: str, values: Sequence[Any], helper: Any) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for value in values:
        tensor = value.type.tensor_type
        kind = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name.replace("object", "text")
        axes = ", ".join(axis.dim_param or str(axis.dim_value or "?") for axis in tensor.shape.dim)
        rows.append((role, value.name, kind, f"({axes})"))
    return rows


def export(model: Path, /, *, onnx: Path, shape: Shape = None, overwrite: bool = False) -> None:
    """Write a saved model as ONNX, for batches of any size.

    Args:
        model: A model.safetensors file, or the run folder that holds it.
        onnx: The file to write.
        shape: The shape of one input, such as 1 28 28, if the model does not know it or takes several.
        overwrite: Replace that file if it exists.
    """
    from ranvier.report import Table
    from ranvier.workflows.exporting import export_model

    library, path = require("onnx", "onnx"), onnx.expanduser()
    if path.is_file() and not overwrite:
        raise FileExistsError(f"{path} already exists. Choose another name, or add --overwrite.")
    if path.suffix == ".safetensors":
        raise ValueError(f"--onnx names the file to write, and {path} would be taken for a saved model. Use .onnx.")
    if shape is not None and min(shape) < 1:
        raise ValueError(f"--shape takes sizes of 1 or more, with no batch, but got {shape}.")
    export_model(load_model(model), path, shape)
    graph = library.load_model_from_string(path.read_bytes()).graph
    rows = _rows("Input", graph.input, library.helper) + _rows("Output", graph.output, library.helper)
    print(Table(f"Wrote {path}", ("", "Name", "Type", "Shape"), rows, text_columns=4))


def main(arguments: Sequence[str]) -> None:
    call("ranvier export", export, arguments or ["--help"])
