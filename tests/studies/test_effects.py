"""Each study's effect at a small size, and a control in which it vanishes."""

import math

import pytest

from tests.studies.both import both, verdicts


def test_the_perceptron_stops_only_on_separable_data():
    effect, control = both("perceptron", passes=100)
    assert (verdicts(effect), verdicts(control)) == ("+++", "-++")
    assert set(effect.metrics["Stopped"].values()) == {1} and set(control.metrics["Stopped"].values()) == {0}


def test_half_of_random_labellings_are_separable_at_two_points_a_weight():
    effect, control = both("cover", dimensions=14, trials=30)
    assert (verdicts(effect), verdicts(control)) == ("++", "--")
    assert effect.metrics["Measured"]["d = 14, n = 30"] == pytest.approx(0.5, abs=0.3)
    assert set(control.metrics["Measured"].values()) == {1}


def test_support_vectors_hold_the_widest_margin_and_cheap_slack_widens_it():
    effect, control = both("svm-margin")
    assert (verdicts(effect), verdicts(control)) == ("++++", "++-+")
    assert effect.metrics["Support vectors"]["cheap"] > effect.metrics["Support vectors"]["dear"]


def test_the_matching_loss_finds_the_likeliest_parameters():
    effect, control = both("likelihood")
    assert (verdicts(effect), verdicts(control)) == ("+++", "---")
    assert max(effect.metrics["Largest gap"].values()) < 1e-3 < min(control.metrics["Largest gap"].values())


def test_teleporting_repairs_dead_ends_traps_and_cycles():
    effect, control = both("random-surfer", clicks=200_000)
    assert (verdicts(effect), verdicts(control)) == ("+++", "+-+")
    assert effect.metrics["A"]["cycle"] == pytest.approx(0.25)
    assert effect.metrics["D"]["trap"] < 0.7 and control.metrics["D"]["trap"] == pytest.approx(1)


def test_backpropagation_gives_the_chain_rule_which_differences_need_two_passes_a_weight_for():
    effect, control = both("backpropagation", widest=16)
    assert (verdicts(effect)[:2], verdicts(control)[:2]) == ("++", "+-")  # The third claim is a timing.
    output = 2 * 0.5 - 1 / (1 + math.exp(-1))
    assert effect.metrics["Backpropagation"]["0.weight[0, 1]"] == pytest.approx(2 * (output - 1) * 2 * 0.25 * 2)
    assert effect.metrics["Forward passes by differences"]["16"] == 2 * effect.metrics["Weights"]["16"]


def test_hidden_layers_bend_the_boundary_only_with_an_activation():
    effect, control = both("decision-regions", steps=400)
    assert (verdicts(effect)[:3], verdicts(control)[:3]) == ("+++", "+--")
    assert control.metrics["disc"]["two hidden layers"] < 0.7


def test_width_lowers_the_error_only_inside_the_data():
    effect, control = both("universal-approximation", widest=16, steps=1500)
    assert (verdicts(effect), verdicts(control)) == ("++", "--")
    assert control.metrics["Inside"]["16"] == pytest.approx(control.metrics["Inside"]["1"], rel=0.01)


def test_depth_helps_on_rings_and_needs_shortcuts_when_great():
    effect, control = both("depth", deepest=12, epochs=40)
    assert (verdicts(effect), verdicts(control)) == ("+++", "--+")
    assert effect.metrics["Weights"]["deep"] == effect.metrics["Weights"]["wide"]


def test_the_wrong_output_or_loss_fails_on_range_outliers_and_confident_mistakes():
    effect, control = both("output-and-loss")
    assert (verdicts(effect), verdicts(control)) == ("+++", "---")
    assert control.metrics["Mean error over the scale"]["sigmoid output"] < 0.02


def test_momentum_speeds_a_narrow_valley_and_like_noise_leaves_local_minima():
    effect, control = both("optimizers")
    assert (verdicts(effect), verdicts(control)) == ("+++", "---")
    assert control.metrics["At the lowest minimum"]["plain"] == 1


def test_many_noisy_steps_beat_a_few_exact_ones():
    effect, control = both("batch-size", epochs=2)
    assert verdicts(effect) == "+++" and control.claims[1].fails
    assert control.metrics["Loss"]["mini-batch"] == control.metrics["Loss"]["full batch"]


def test_depth_shrinks_a_sigmoids_gradient_and_a_high_rate_makes_units_stick():
    effect, control = both("activations", depth=3, epochs=1)
    assert (verdicts(effect), verdicts(control)) == ("++++", "-+--")
    assert effect.metrics["Stuck units"]["leaky ReLU"] == 0


def test_a_wrong_variance_compounds_with_depth():
    effect, control = both("initialisation", depth=4, epochs=1)
    assert (verdicts(effect), verdicts(control)) == ("++++", "+--+")
    assert effect.metrics["Test accuracy"]["small"] < 0.2 and control.metrics["Test accuracy"]["small"] > 0.5


def test_clipping_rescues_training_only_where_gradients_explode():
    effect, control = both("gradient-clipping", steps=400)
    assert (verdicts(effect), verdicts(control)) == ("+++", "---")
    assert effect.metrics["Test accuracy"]["none"] < 0.2


def test_batch_norm_survives_rates_that_wreck_a_plain_network():
    effect, control = both("batch-norm", depth=2, epochs=2)
    assert verdicts(effect) == "++" and control.claims[0].fails
    assert effect.metrics["plain"]["3"] < 0.5 < effect.metrics["batch norm"]["3"]
    assert control.metrics["plain"]["0.1"] > 0.8


def test_flexibility_follows_noise_and_remedies_stop_it():
    effect, control = both("overfitting", examples=250)
    assert verdicts(effect) == "+++++++"
    assert [control.claims[place].holds for place in (0, 1, 2, 6)] == [False] * 4  # Capacity, L1, L2 and stopping.
    assert control.metrics["Variance"]["32"] < 1e-6 and effect.metrics["Variance"]["32"] > 0.1


def test_a_score_is_fair_only_on_data_that_guided_nothing():
    effect, control = both("validation", examples=50, candidates=30, seeds=30)
    assert (verdicts(effect), verdicts(control)) == ("+++", "++-")
    assert control.metrics["Bias"]["chosen on test"] == control.metrics["Bias"]["chosen on validation"]


def test_thinned_networks_disagree_where_the_answer_is_in_doubt():
    effect, control = both("mc-dropout", samples=20, epochs=4)
    assert (verdicts(effect), verdicts(control)) == ("+++", "---")
    assert set(control.metrics["Votes against the majority"].values()) == {0}


def test_features_grow_richer_with_depth_unless_filters_see_one_pixel():
    effect, control = both("filters", examples=1000)
    assert (verdicts(effect), verdicts(control)) == ("+++", "-+-")
    assert (effect.metrics["Parameters"]["same"], effect.metrics["Connections"]["same"]) == (416, 416 * 28 * 28)


def test_permuting_pixels_hurts_only_the_convolutional_network():
    effect, control = both("pixel-permutation", examples=2000, epochs=2)
    assert (verdicts(effect), verdicts(control)) == ("++", "+-")
    assert effect.metrics["Points lost"]["convolutional"] > 5


def test_an_lstm_bridges_a_gap_that_a_plain_network_cannot():
    effect, control = both("long-memory", gap=40, epochs=6)
    assert (verdicts(effect)[:2], verdicts(control)[:2]) == ("++", "--")
    assert control.metrics["plain"]["4"] > 0.9


def test_a_hasty_generator_collapses():
    effect, control = both("mode-collapse", steps=1600)
    assert (verdicts(effect), verdicts(control)) == ("++", "+-")
    assert effect.metrics["Modes covered"]["hasty generator"] < 3


def test_replay_helps_only_if_it_reaches_back_past_the_latest_steps():
    effect, control = both("replay-buffer", steps=3000)
    assert (verdicts(effect), verdicts(control)) == ("++", "-+")
    assert effect.metrics["Cells with a right move"]["replay buffer"] > 0.9
