import pytest

from tests.nn.models import MODELS, assert_float32_training_matches, assert_float64_training_matches

every_model = pytest.mark.parametrize("build", MODELS, ids=lambda build: build.__name__)


@every_model
def test_twenty_adam_steps_in_float64_match_pytorch(build, run):
    assert_float64_training_matches(build, lambda optim, params: optim.Adam(params, 0.01), run)


@every_model
def test_gradients_and_twenty_sgd_losses_in_float32_match_pytorch(build, run):
    assert_float32_training_matches(build, lambda optim, params: optim.SGD(params, 0.02, momentum=0.9), run)
