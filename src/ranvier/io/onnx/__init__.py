"""ONNX export. A model is traced into primitives, and each of those is translated, so no layer is special."""

from ranvier.io.onnx.errors import ExportError
from ranvier.io.onnx.exporting import export

__all__ = ["ExportError", "export"]
