"""Sums squares on each Ray node that has CPUs, and prints the sums by the pool's node id."""

import json
import os

import ray
from ray._common.usage.usage_lib import usage_stats_enabled
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote
def sum_of_squares(below):
    assert not usage_stats_enabled()
    return os.environ["POOL_NODE_ID"], sum(n * n for n in range(below))


ray.init(log_to_driver=False)
sums = [
    sum_of_squares.options(
        scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
    ).remote(200)
    for node in ray.nodes()
    if node["Resources"].get("CPU")
]
print(json.dumps({"cpus": ray.cluster_resources()["CPU"], "sums": dict(ray.get(sums))}))
