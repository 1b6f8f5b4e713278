"""The three ways of making a pod leave, each as one write that can reach only the pod with that UID."""

import json
from collections.abc import Mapping
from dataclasses import replace

from berth_core.apis import surge
from berth_core.apis.config.migration import MigrationSettings
from berth_core.apis.podmigrationjob import names
from berth_core.apis.podmigrationjob.intent import Intent, Origin
from berth_core.apis.podmigrationjob.jobs import Job
from berth_core.apis.podmigrationjob.names import EvictPolicy, Mode
from berth_core.kube import writes
from berth_core.kube.resources import PODS
from berth_core.kube.writes import Lane, Write
from berth_core.objects.pods import Pod
from berth_core.objects.records import Document, timestamp

_POLICIES: Mapping[str, EvictPolicy] = {policy: policy for policy in EvictPolicy}


def choose(settings: MigrationSettings, job_policy: str, pod: Pod, intent: Intent) -> EvictPolicy:
    """The job's policy, else the administrator's, else the pod's own if a person named the pod, else Eviction."""
    own = pod.labels.get(names.EVICT_POLICY, "") if intent.origin is Origin.MANUAL else ""
    asked = _POLICIES.get(intent.policy or job_policy)
    return asked or settings.eviction_policy or _POLICIES.get(own, EvictPolicy.EVICTION)


def removal(settings: MigrationSettings, job: Job, pod: Pod) -> Write:
    """The write that makes the pod leave, by the policy that applies to it."""
    options = _options(settings, job)
    # Either pod of a surge may go while it is unready. If it has turned Ready since, it must stay.
    if_unchanged = (job.actual_mode is Mode.SURGE_FIRST or surge.surge_of(pod) is not None) and not pod.ready
    match choose(settings, job.policy, pod, job.intent):
        case EvictPolicy.EVICTION:
            return writes.evict(pod, options, if_unchanged=if_unchanged)
        case EvictPolicy.DELETE:
            options |= _no_default_propagation(options)
            return replace(writes.delete(PODS, pod, options, if_unchanged=if_unchanged), attempts=1)
        case EvictPolicy.SOFT_EVICTION:
            trigger = job.annotations.get(names.EVICT_TRIGGER, "")
            request = {
                "timestamp": timestamp(job.evicted_at),
                "deleteOptions": options,
                "initiator": trigger,
                "reason": job.annotations.get(names.EVICT_REASON) or trigger or "NotSet",
            }
            return replace(_annotate(pod, json.dumps(request)), attempts=1)


def dry_run(settings: MigrationSettings, job: Job, pod: Pod) -> Write | None:
    """The pod's `removal` with `dryRun`, to learn whether it would still be refused. None for a soft eviction."""
    if choose(settings, job.policy, pod, job.intent) is EvictPolicy.SOFT_EVICTION:
        return None
    write = removal(settings, job, pod)
    dry = {"dryRun": ["All"]}
    nested = write.body.get("deleteOptions")
    return replace(write, body=write.body | ({"deleteOptions": nested | dry} if nested else dry))


def has_options(settings: MigrationSettings, job: Job) -> bool:
    return bool(_options(settings, job))


def asked_softly(job: Job, pod: Pod) -> bool:
    """Whether the pod bears this job's soft eviction."""
    return job.eviction_began and timestamp(job.evicted_at) in pod.annotations.get(names.SOFT_EVICTION, "")


def withdrawal(pod: Pod) -> Write:
    """The write that takes a soft eviction back."""
    return _annotate(pod, None)


def _annotate(pod: Pod, value: str | None) -> Write:
    return writes.patch(PODS, pod, {"metadata": {"annotations": {names.SOFT_EVICTION: value}}}, lane=Lane.URGENT)


def _options(settings: MigrationSettings, job: Job) -> Document:
    if job.delete_options is not None:
        return job.delete_options
    return settings.default_delete_options.model_dump(by_alias=True, exclude_none=True)


def _no_default_propagation(options: Document) -> Document:
    """Options that unset the default `propagationPolicy`, which the API refuses beside `orphanDependents`."""
    return {"propagationPolicy": options.get("propagationPolicy")} if "orphanDependents" in options else {}
