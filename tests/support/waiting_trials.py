"""A driver that reserves what some waiting trials would, spread as far as can be, and prints how many left the head."""

import ray
from ray.util.placement_group import placement_group, placement_group_table

from longnote.engine.cluster import ON_THE_HEAD
from longnote.engine.runtime import ray_runtime
from longnote.engine.sweep import WAITING_TRIAL

if __name__ == "__main__":
    with ray_runtime():
        [head] = [node["NodeID"] for node in ray.nodes() if ON_THE_HEAD in node["Resources"]]
        group = placement_group(WAITING_TRIAL * 8, strategy="SPREAD")
        assert group.wait(60)
        print(sum(node != head for node in placement_group_table(group)["bundles_to_node_id"].values()))
