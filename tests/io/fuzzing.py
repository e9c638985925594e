"""Damaged files for the reader: changed bytes, changed headers, and changed descriptions under a right checksum."""

import json
import tarfile

from ranvier.io import container
from tests.io.specimens import archive_of

STRANGE = [None, True, -1, 0, 2.5, 10**9, 10**30, "", "x" * 1000, "U99", [], [[]], [10**9] * 4, {}, {"kind": []}]
_DEEP = "a list 5,000 deep"


def saved(name, member="./model.safetensors"):
    with tarfile.open(archive_of(name)) as archive:
        return archive.extractfile(member).read()


def _places(node):
    """Each value in a JSON tree, as its container and its key there."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def _changed(text, random):
    root = [json.loads(text)]
    places = list(_places(root))
    numbers = [(node, key) for node, key in places if type(node[key]) is int]  # Mostly sizes.
    node, key = random.choice(numbers if numbers and random.random() < 0.4 else places)
    other, other_key = random.choice(places)
    if node is not root and random.random() < 0.1:
        del node[key]
    else:
        node[key] = json.loads(json.dumps(random.choice([*STRANGE, _DEEP, other[other_key]])))
    return json.dumps(root[0]).replace(f'"{_DEEP}"', "[" * 5000 + "]" * 5000)


def with_other_bytes(data, random):
    start = random.randrange(min(len(data), 2000))
    return data[:start] + random.randbytes(random.randrange(4)) + data[start + random.randrange(1, 9) :]


def with_another_header(data, random):
    end = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:end])
    if random.random() < 0.5:
        del header["__metadata__"]  # As from another library, with no checksum.
    text = _changed(json.dumps(header), random).encode()
    return len(text).to_bytes(8, "little") + text + data[end:]


def with_another_description(data, random):
    description, arrays = container.unpack(data, "")
    return container.pack(_changed(description, random), arrays)


DAMAGES = [with_other_bytes, with_another_header, with_another_description]
