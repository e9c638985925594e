import pytest
import torch

import ranvier as rv
from tests.core.random_graphs import compiled_difference, first_difference, generate, run, shrunk


@pytest.mark.parametrize("seed", range(60))
def test_a_random_program_means_the_same_compiled(seed):
    program = generate(seed)
    assert compiled_difference(program) is None, str(program)


@pytest.mark.filterwarnings("ignore:The .grad attribute")
def test_random_programs_mean_what_they_do_in_pytorch():
    def without_zero_gradients(seen):
        return {name: value for name, value in seen.items() if ".grad" not in name or value.any()}

    compared = 0
    for program in (generate(seed, portable=True) for seed in range(200)):
        try:
            expected = run(program, torch, calls=1)
        except RuntimeError:  # PyTorch refuses a write to anything that its backward pass needs.
            continue
        found, compared = run(program, calls=1), compared + 1
        assert first_difference(*map(without_zero_gradients, (found, expected))) is None, str(program)
    assert compared > 170


def test_a_faulty_compiler_is_caught_and_its_program_cut_down(monkeypatch):
    def with_wrong_tanh(function):
        def faulty(*args):
            with monkeypatch.context() as patch:
                patch.setattr(rv.Tensor, "tanh", lambda x: x.clamp(-1, 1))
                return function(*args)

        return faulty

    def differs(program):
        return compiled_difference(program, wrap=with_wrong_tanh)

    program = next(program for program in map(generate, range(100)) if len(program.lines) > 8 and differs(program))
    smaller = shrunk(program, differs)
    assert len(smaller.lines) < len(program.lines) and ".tanh()" in str(smaller)
