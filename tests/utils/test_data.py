"""Batches are compared with PyTorch's wherever no random numbers are involved."""

from collections import namedtuple

import numpy as np
import pytest
import torch
from PIL import Image

import ranvier as rv
from ranvier.utils import data
from ranvier.utils.data import DataLoader, Subset, TensorDataset

Point = namedtuple("Point", "x y")
ROWS = np.arange(30, dtype=np.float32).reshape(10, 3)
MIXED = [{"a": (i, i / 2, i > 2, str(i)), "b": Point(np.int32(i), [ROWS[i]]), "c": "x" * i} for i in range(7)]


def plain(batch):
    """The types, shapes and values of either library's batch."""
    if isinstance(batch, rv.Tensor | torch.Tensor):
        return "tensor", batch.numpy().dtype, tuple(batch.shape), batch.tolist()
    if isinstance(batch, dict):
        return {key: plain(value) for key, value in batch.items()}
    return (type(batch), [*map(plain, batch)]) if isinstance(batch, list | tuple) else batch


def table(library):
    return library.utils.data.TensorDataset(library.tensor(ROWS), library.arange(10))


def stream(library):
    class Stream(library.utils.data.IterableDataset):
        def __iter__(self):
            return zip(ROWS, range(10))

        def __len__(self):
            return 10

    return Stream()


def doubled(library):
    class Doubled(library.utils.data.TensorDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)[0]

    return Doubled(library.tensor(ROWS))


def with_getitems(library):
    class Several(library.utils.data.TensorDataset):
        def __getitems__(self, indices):
            return [-index for index in indices]

    return Several(library.tensor(ROWS))


DATASETS = {
    "tensors": table,
    "a bare tensor": lambda library: library.tensor(ROWS),
    "a bare array": lambda library: ROWS,
    "subset of a subset": lambda x: x.utils.data.Subset(x.utils.data.Subset(table(x), range(1, 9)), [5, 0, -1, 2, 2]),
    "subset by a tensor": lambda x: x.utils.data.Subset(table(x), x.tensor([4, 3, 9, 0, 1])),
    "joined": lambda library: table(library) + library.utils.data.Subset(table(library), [7, 1]),
    "joined and interleaved": lambda x: x.utils.data.Subset(
        x.utils.data.ConcatDataset([MIXED[:2], MIXED[2:3], MIXED[3:]]), [6, 0, 2, 3, 1, -2]
    ),
    "subclass": doubled,
    "subset of a subclass": lambda library: library.utils.data.Subset(doubled(library), [3, 1, 2]),
    "getitems": with_getitems,
    "stream": stream,
    "mixed": lambda _: MIXED,
}


@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize(
    "options",
    [{}, {"batch_size": 4}, {"batch_size": 4, "drop_last": True}, {"batch_size": None}],
    ids=str,
)
def test_batches_match_pytorch(name, options):
    ours, theirs = (library.utils.data.DataLoader(DATASETS[name](library), **options) for library in (rv, torch))
    assert len(ours) == len(theirs)
    assert plain(list(ours)) == plain(list(theirs))


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": [9, 2, 2], "batch_size": 2},
        {"batch_sampler": [[1], [5, 3]]},
        {"sampler": [[1], [5, 3]], "batch_size": None},
        {"batch_size": 3, "collate_fn": lambda samples: samples[::-1]},
    ],
)
def test_the_users_own_order_and_collation_match_pytorch(options):
    ours, theirs = (library.utils.data.DataLoader(table(library), **options) for library in (rv, torch))
    assert (len(ours), ours.batch_size, plain(list(ours))) == (len(theirs), theirs.batch_size, plain(list(theirs)))


def epoch(loader):
    return [label for _, labels in loader for label in labels.tolist()]


def test_shuffling_is_fresh_each_epoch_and_repeats_from_the_seed():
    loader = DataLoader(table(rv), 4, shuffle=True, num_workers=2, pin_memory=True)
    rv.manual_seed(0)
    first, second = epoch(loader), epoch(loader)
    rv.manual_seed(0)
    assert epoch(loader) == first != second
    assert sorted(first) == sorted(second) == list(range(10))
    assert all((rows[:, 0] == 3 * labels).all() for rows, labels in loader)


def test_a_loaders_own_generator_leaves_the_default_one_alone():
    before = rv.get_rng_state().tolist()
    first, second = (epoch(DataLoader(table(rv), 4, True, generator=rv.Generator().manual_seed(1))) for _ in "12")
    assert first == second and rv.get_rng_state().tolist() == before


def test_changing_a_batch_leaves_the_data_set_alone():
    dataset = table(rv)
    for rows, _ in DataLoader(dataset, 10):
        rows.zero_()
    assert dataset.tensors[0].tolist() == ROWS.tolist()


def test_gradients_pass_through_a_batch():
    rows = rv.ones(3, requires_grad=True)
    [[batch]] = DataLoader(TensorDataset(rows), batch_sampler=[[0, 2, 2]])
    batch.sum().backward()
    assert rows.grad.tolist() == [1, 0, 2]


def test_a_stray_stop_iteration_does_not_end_the_epoch_quietly():
    with pytest.raises(RuntimeError):
        list(DataLoader(range(3), collate_fn=lambda samples: next(iter([]))))


def test_random_samplers_draw_what_they_promise():
    rv.manual_seed(0)
    assert np.bincount(list(data.RandomSampler(range(5), num_samples=15))).tolist() == [3] * 5
    counts = np.bincount(list(data.RandomSampler(range(5), replacement=True, num_samples=5000)))
    assert counts.sum() == 5000 and 0 < np.abs(counts - 1000).max() < 120
    order = list(data.SubsetRandomSampler(range(5, 25)))
    assert order != sorted(order) == list(range(5, 25))
    counts = np.bincount(list(data.WeightedRandomSampler(rv.tensor([1.0, 0, 3]), 4000)))
    assert counts[1] == 0 and abs(counts[0] - 1000) < 120
    assert sorted(data.WeightedRandomSampler([1, 0, 100], 2, replacement=False)) == [0, 2]


@pytest.mark.parametrize("lengths", [[7, 3], [0.75, 0.25], [1 / 3] * 3, [0, 10], [1.0]])
def test_random_split_deals_each_sample_once_in_pytorchs_sizes(lengths):
    rv.manual_seed(0)
    ours, theirs = (library.utils.data.random_split(range(10), lengths) for library in (rv, torch))
    assert [*map(len, ours)] == [*map(len, theirs)]
    dealt = [sample for part in ours for sample in part]
    assert dealt != sorted(dealt) == list(range(10))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: TensorDataset(rv.ones(3), rv.ones(4)), r"\[3, 4\]"),
        (lambda: data.random_split(range(10), [8, 3]), "sum to 10"),
        (lambda: data.random_split(range(10), [11, -1]), "sum to 10"),
        (lambda: DataLoader(ROWS, 0), "batch_size must be a positive"),
        (lambda: DataLoader(ROWS, 2.5), "batch_size must be a positive"),
        (lambda: DataLoader([], shuffle=True), "empty"),
        (lambda: DataLoader(ROWS, shuffle=True, sampler=[0]), "shuffle and sampler"),
        (lambda: DataLoader(ROWS, 2, batch_sampler=[[0]]), "Leave out batch_size"),
        (lambda: DataLoader(stream(rv), shuffle=True), "its own order"),
        (lambda: data.WeightedRandomSampler([1, -1, 1], 1), "none negative"),
        (lambda: data.WeightedRandomSampler([1, np.nan], 1), "finite"),
        (lambda: data.WeightedRandomSampler([1, 0], 2, replacement=False), "from 1 that have weight"),
        (lambda: data.default_collate([rv.ones(2), rv.ones(3)]), r"sample 1 has \(3,\)"),
        (lambda: data.default_collate([(1, 2), (1,)]), "same length"),
        (lambda: data.default_collate([{"a": 1}, {"b": 1}]), "same keys"),
        (lambda: data.default_collate([Image.new("L", (1, 1))]), "ToTensor"),
        (lambda: list(DataLoader(Subset(table(rv), [10]))), "10"),
        (lambda: (table(rv) + table(rv))[-21], "20 samples"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        mistake()
