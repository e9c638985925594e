"""The classic systems of the field, one a file. Each has a `Settings` dataclass and a `run(settings)` function."""

# Described here, so that listing them imports none.
SYSTEMS = {
    "lenet5": "LeNet-5 (1998), the convolutional network that reads handwritten digits.",
}
