"""The bytes of a file: safetensors, with a description, a format version and a checksum as its metadata."""

import hashlib
import json
from collections.abc import Mapping
from typing import Self

import numpy as np
import safetensors.numpy

from ranvier.core.graph import Array

FORMAT = 1
_VERSION, _DESCRIPTION, _CHECKSUM = _KEYS = ("ranvier.format", "ranvier.description", "ranvier.sha256")
_UPGRADE = "Upgrade it: pip install --upgrade ranvier"


class FormatError(ValueError, RuntimeError):
    """A file that is damaged, or that this version of Ranvier cannot read."""

    @classmethod
    def unknown(cls, what: str) -> Self:
        return cls(f"The file holds {what:.200}, which this version of Ranvier does not know.\n{_UPGRADE}")

    @classmethod
    def damaged(cls, source: object, cause: BaseException) -> Self:
        """For contents that make no sense, though the bytes are whole."""
        reason = f"{type(cause).__name__}: {cause}".splitlines()[0]
        return cls(f"{source} is not as this version of Ranvier would write it ({reason:.200}). Use another copy.")


def pack(description: str, arrays: Mapping[str, Array]) -> bytes:
    # safetensors copies raw memory, so it would write a strided array as other values.
    dense = {name: np.asarray(array, array.dtype.newbyteorder("<"), order="C") for name, array in arrays.items()}
    metadata = {_VERSION: str(FORMAT), _DESCRIPTION: description, _CHECKSUM: _checksum(description, dense)}
    try:
        return safetensors.numpy.save(dense, metadata)
    except safetensors.SafetensorError as error:
        raise ValueError(f"Cannot save this much as plain Python values ({error}). Make long lists arrays.") from error


def unpack(data: bytes, source: str) -> tuple[str | None, dict[str, Array]]:
    """The description, which is None if another library wrote the file, and the arrays."""
    try:
        arrays = safetensors.numpy.load(data)
    except (safetensors.SafetensorError, ValueError) as error:  # NumPy refuses some shapes that the format allows.
        raise FormatError(f"{source} {_diagnosis(data)}") from error
    except KeyError as error:
        raise FormatError(f"{source} holds values of type {error}, which NumPy lacks. Save them as float32.") from error
    metadata = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")]).get("__metadata__") or {}
    version, description, checksum = map(metadata.get, _KEYS)
    if version is description is checksum is None:
        return None, arrays
    if version and version.isdecimal() and len(version) < 10 and int(version) > FORMAT:
        raise FormatError(
            f"{source} is in format {version}, but this version of Ranvier reads only up to {FORMAT}.\n{_UPGRADE}"
        )
    if version != str(FORMAT) or description is None or checksum != _checksum(description, arrays):
        raise FormatError(f"{source} has been altered since it was saved: its checksum is wrong. Use another copy.")
    return description, arrays


def _checksum(description: str, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def _diagnosis(data: bytes) -> str:
    if len(data) <= 8 or data[8:9] == b"{":
        return "is cut short or damaged. Use another copy."
    if data.startswith((b"PK", b"\x80")):
        return (
            "is a pickle or a zip archive, such as torch.save writes. Ranvier runs no code from files.\n"
            "Convert it where PyTorch is installed: safetensors.torch.save_file(model.state_dict(), path)"
        )
    return "was not written by rv.save: it is not a safetensors file."
