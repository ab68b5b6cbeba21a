import pytest


@pytest.mark.slow
def test_a_trial_that_waits_for_its_workers_stays_on_the_head(two_nodes):
    run = two_nodes.join(module="tests.support.waiting_trials")
    assert run.stdout.strip() == "0", run.stderr
