import subprocess
import sys

import pytest

from tests.support.cluster import CHECKOUT


@pytest.mark.slow
def test_embedding_outlives_an_actor_and_a_node_and_a_rerun_mends_a_truncated_part():
    command = [sys.executable, "-m", "tests.faults.harness", "--workload", "embed"]
    command += ["--fault", "actor", "--fault", "node", "--fault", "truncated part"]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "3 faults; every result equalled" in result.stdout
