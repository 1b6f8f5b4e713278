from tests.support import churn


def test_the_simulated_churn_is_repeatable_and_moves_pods_only_with_defragmentation():
    """The simulation itself fails if a kubelet would refuse a moved or a placed pod."""
    on, off = churn.compare("90% load, whole zones", seed=0)
    assert churn.compare("90% load, whole zones", seed=0) == (on, off)
    assert (off.moves, on.large) == (0, off.large)
    assert 0 < on.plans <= on.moves <= 4 * on.plans


def test_repacking_places_more_of_a_gpu_fleets_large_pods():
    on, off = churn.compare("85% of GPUs, spreading scheduler", seed=0, node_count=8)
    assert (on.large_placed > off.large_placed, on.moves > 0, off.moves) == (True, True, 0)
