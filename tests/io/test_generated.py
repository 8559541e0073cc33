import numpy as np
import pytest
from samples import public

from gpuevo.datasets.generated import planted_tree, poker_classes, poker_hands


def test_poker_classes_are_the_publishers():
    X, y = public("mixed_table", "poker-25k")
    np.testing.assert_array_equal(poker_classes(X.to_numpy()), y)


def test_dealt_hands_have_the_known_odds():
    X, y = poker_hands(100_000)
    assert np.bincount(y)[:5] / len(y) == pytest.approx([0.5012, 0.4226, 0.0475, 0.0211, 0.0039], abs=0.004)
    assert (np.diff(np.sort(13 * X[:, 0::2] + X[:, 1::2], axis=1), axis=1) > 0).all()


def test_a_planted_trees_noise_is_the_share_of_flipped_labels():
    assert np.mean(planted_tree(20_000, 6, noise=0)[1] != planted_tree(20_000, 6)[1]) == pytest.approx(0.2, abs=0.01)
