"""What the policy that holds autoscalers' evictions adds to an eviction. The API server runs it for each pod."""

import time

from benchmarks.figures import Figure, Run
from berth_core.apis.config.on_drain import OPT_IN
from tests.support.cluster import API_SERVER_ALONE, Cluster
from tests.support.migrations import pod_template
from tests.support.node_removers import KARPENTER, evict
from tests.support.waiting import wait_until

_RUNNING = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}


def measure(run: Run) -> list[Figure]:
    count = run.scaled(1000)
    with Cluster(settings={"migration": {"onDrain": {"enabled": True}}}, **API_SERVER_ALONE) as cluster:
        cluster.start()
        kube = cluster.new_namespace()
        for number in range(count):
            template = pod_template(
                "web", {"metadata": {"name": f"web-{number}", "labels": {"pod-template-hash": "1"}}}
            )
            kube.create({"kind": "Pod"} | template)
            kube.patch("Pod", f"web-{number}", _RUNNING, "status")

        def milliseconds(opted_in: bool) -> list[float]:
            kube.patch("Namespace", kube.namespace, {"metadata": {"labels": {OPT_IN: "enabled" if opted_in else None}}})
            wait_until(lambda: evict(kube, "web-0", KARPENTER, dry_run=True), equals=403 if opted_in else 201)
            samples = []
            for _ in range(4 * run.repeats):
                began = time.perf_counter()
                assert evict(kube, "web-0", "someone", dry_run=True) == 201
                samples.append(1000 * (time.perf_counter() - began))
            return samples

        return [
            Figure(
                measure=f"Held evictions: anyone's dry-run eviction in an opted-in namespace of {count:,} pods",
                unit="ms",
                samples=milliseconds(True),
                baseline="not opted in",
                baseline_samples=milliseconds(False),
            )
        ]
