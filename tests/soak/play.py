"""Plays one seed: builds the fleet, lets actions and faults loose on it, and then waits for rest."""

import contextlib
import math
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

from berth_core.kube.client import ApiError
from berth_sandbox.sandbox import BERTH
from tests.soak import convergence, fleet, reading
from tests.soak.actions import ACTIONS
from tests.soak.faults import FAULTS, PROCESSES
from tests.soak.judges.leftovers import LEFTOVER_SECONDS
from tests.soak.stage import OPERATORS, Busy, Stage

RECORD = "history.json.gz"
_SECONDS_BETWEEN_ACTIONS = 1.5
_CONVERGENCE_SECONDS = 180
_LONGEST_BACK_OFF = 480  # after a workload's fourth move in vain
_QUIET_SECONDS = LEFTOVER_SECONDS + 2


def play(seed, seconds, folder, *, actions=(*ACTIONS, *FAULTS), operator=BERTH):
    """Leaves the record and the logs of Berth's processes in `folder`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with contextlib.ExitStack() as stack:
        stage = Stage(stack, operator)
        stack.callback(_keep, stage, folder)
        fleet.create(stage.cluster)
        if _converge(stage):
            _act(stage, random.Random(seed), seconds, actions)
            _converge(stage)
            _try_each_replica_set(stage)
            _converge(stage)
        with stage.during("all is quiet", kind="quiet"):
            time.sleep(_QUIET_SECONDS)


def _act(stage, rng, seconds, actions):
    deadline, running = time.monotonic() + seconds, []
    with ThreadPoolExecutor(64) as threads:
        try:
            while time.monotonic() < deadline:
                (action,) = rng.choices(*zip(*actions, strict=True))
                running.append(threads.submit(_try, action, stage, random.Random(rng.random())))
                time.sleep(rng.expovariate(1 / _SECONDS_BETWEEN_ACTIONS))
                _supervise(stage)
                stage.note("", kind="load", per_core=os.getloadavg()[0] / os.cpu_count())
        finally:
            stage.ending.set()
    for each in running:
        each.result()
    stage.note("the faults stop")


def _try(action, stage, rng):
    try:
        action(stage, rng)
    except Busy:
        return
    except IndexError:  # there was no pod to choose
        pass
    except ApiError as error:
        if error.status not in (404, 409):  # another action came first, or a restart hid the answer
            raise
    stage.note(action.__name__, kind="count")


def _supervise(stage):
    with contextlib.suppress(Busy), stage.claim(PROCESSES):
        stage.revive(*OPERATORS, "extender", "berth-scheduler", "scheduler")


def _try_each_replica_set(stage):
    """Take a pod from each, since one that is frozen shows that only when it has work to do."""
    stage.note("delete a pod of each ReplicaSet")
    for pod in {reading.controller(pod).get("uid"): pod for pod in stage.pods()}.values():
        stage.kube.delete("Pod", reading.key(pod))


def _converge(stage):
    """Wait until the cluster has been as it should be for some seconds. Returns whether it came to that."""
    began = since = time.monotonic()
    deadline = began + _CONVERGENCE_SECONDS
    while (now := time.monotonic()) < deadline:
        _supervise(stage)
        if stage.backs_off():
            since, deadline = now, min(now, began + _LONGEST_BACK_OFF) + _CONVERGENCE_SECONDS
        elif any(convergence.unsettled(stage.now(), math.inf)) or stage.has_plans():
            since = now
        elif now - since > 3:
            return True
        time.sleep(0.5)
    return False


def _keep(stage, folder):
    for name in (*OPERATORS, "extender"):
        shutil.copy(stage.cluster[name].log, folder)
    stage.save(folder / RECORD)
