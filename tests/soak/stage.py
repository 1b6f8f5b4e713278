"""The cluster of a soak, and the means with which its actions work on it, each in a thread of its own."""

import contextlib
import http.client
import itertools
import json
import signal
import subprocess
import threading
import time

import httpx

from berth_core.kube.client import ApiError
from berth_sandbox import children
from berth_sandbox.sandbox import BERTH
from tests.soak import fleet, reading, recording
from tests.soak.history import History, Note
from tests.support.cluster import Cluster
from tests.support.kube import Kube
from tests.support.waiting import wait_until

OPERATORS = ("operator", "operator-2")
SETTINGS = {
    "leaderElection": {"enabled": True},
    "migration": {"onDrain": {"enabled": True}},
    "defrag": {"automatic": True, "waitSeconds": 6},
    "rebalance": {"automatic": True, "settleSeconds": 2, "intervalSeconds": 1, "jobTTL": "60s"},
    "consolidation": {
        "automatic": True,
        "nodeSelector": "pool=on-demand",
        "headroomPercent": 40,
        "consolidateAfter": "5s",
    },
}
_FLAGS = {
    "controller-manager": ["--kube-api-qps=20", "--kube-api-burst=30"],  # its defaults
    "apiserver": ["--enable-admission-plugins=OwnerReferencesPermissionEnforcement", "--audit-log-maxsize=100000"],
}
_MOST_NODES_OUT = 3


class Busy(Exception):
    """Another action has what this one needs."""


class PatientKube(Kube):
    """A client that waits for an API server that is restarting."""

    def request(self, *arguments, **options):
        deadline = time.monotonic() + 180
        while True:
            try:
                return super().request(*arguments, **options)
            except (httpx.TransportError, ApiError) as error:
                # It refuses paths and users until it has loaded them.
                starting = getattr(error, "status", 500) in (401, 403, 429, 500, 503, 504)
                if not starting or time.monotonic() > deadline:
                    raise
            time.sleep(0.3)


class Stage:
    """A cluster with a standby operator, all of whose changes are recorded. `operator` is the command to run as one."""

    def __init__(self, stack, operator=BERTH):
        self.cluster = cluster = Cluster(
            settings=SETTINGS, flags=_FLAGS, audit_policy=recording.AUDIT_POLICY, operator=False, lease=True
        )
        stack.enter_context(cluster).start()
        self.kube = PatientKube(cluster.plane.server, cluster.plane.tls, cluster.plane.tokens["admin"])
        stack.callback(self.kube.http.close)
        self.watches = stack.enter_context(recording.watching(self.kube))
        self.notes, self.ending = [], threading.Event()
        self._operator, self._claimed, self._lock, self._numbers = operator, set(), threading.Lock(), itertools.count(1)
        self.start_operators()

    def start_operators(self, settings=None):
        """Start both operators afresh, and wait until one leads."""
        for name in self.cluster.supervisor.children.keys() & OPERATORS:
            self.cluster[name].stop()
        for name in OPERATORS:
            child = self.cluster.add_role(
                "operator", name=name, settings=self.cluster.parts.settings | (settings or {})
            )
            child.command[: len(BERTH)] = self._operator
            child.start(wait=False)
        self.leader()

    def leader(self, among=OPERATORS):
        """The operator that leads, once one does."""

        def leading():
            self.revive(*among)
            return next((self.cluster[name] for name in among if self._leads(name)), None)

        return wait_until(leading, "a leader", timeout=300, every=0.5)

    def leader_with_standby(self):
        """The operator that leads. Raises `Busy` unless the other is there to take over."""
        answers = [self._leads(name) for name in OPERATORS]
        if {*answers} != {True, False}:
            raise Busy
        return self.cluster[OPERATORS[answers.index(True)]]

    def _leads(self, name):
        """Whether this operator leads; None if it does not answer."""
        with contextlib.suppress(OSError, http.client.HTTPException):
            return bool(self.cluster.metrics(name).value("berth_leader", lease="berth-operator"))

    def has_plans(self):
        """Whether the leader's last plan had imbalance to mend, or a node to free."""
        with contextlib.suppress(httpx.TransportError, OSError):
            found = self.cluster.metrics(self.leader().name)
            return bool(found.value("berth_imbalance", mendable="true") or found.value("berth_freeable_nodes"))
        return True

    def backs_off(self):
        """Whether the leader's planners leave a workload alone for now, and so may have a plan later."""
        with contextlib.suppress(httpx.TransportError, OSError):
            return bool(self.cluster.metrics(self.leader().name).value("berth_backed_off_workloads"))
        return False

    def revive(self, *names):
        """Start again whichever of these processes has exited, as a kubelet would. Notes a crash."""
        with self._lock:
            for child in (self.cluster[name] for name in names if not self.cluster[name].running):
                if child.exit_code not in (0, -signal.SIGKILL) and "lost the lease" not in child.output():
                    text = f"{child.name} exited with {child.exit_code}: {child.output()[-3000:]}"
                    note = self.note(text, kind="crash")
                    if child.exit_code == 1:  # it is found seconds later, but printed its error as it exited
                        note.time = child.log.stat().st_mtime
                child.start(wait=False)

    def note(self, text, *, kind="action", **data):
        self.notes.append(note := Note(kind, text, time.time(), data=data))
        return note

    @contextlib.contextmanager
    def during(self, text, *, kind="action", **data):
        """Notes the start and the end of a block."""
        note = self.note(text, kind=kind, **data)
        try:
            yield note
        finally:
            note.until = time.time()

    @contextlib.contextmanager
    def claim(self, *names):
        """Keeps other actions that claim one of these names from running. Raises `Busy`."""
        with self._lock:
            if self._claimed & {*names} or len({*self._claimed, *names} & {*fleet.WORKERS}) > _MOST_NODES_OUT:
                raise Busy
            self._claimed.update(names)
        try:
            yield
        finally:
            self._claimed.difference_update(names)

    def pause(self, seconds):
        """Let time pass, unless the soak is ending."""
        self.ending.wait(seconds)

    def pause_until(self, probe, seconds):
        """Whether `probe()` became true in time."""
        deadline = time.monotonic() + seconds
        while not (met := probe()) and time.monotonic() < deadline and not self.ending.wait(0.1):
            pass
        return bool(met)

    def pods(self, workload=None):
        """The active pods of one workload or of all, in order of their names."""
        pods = filter(reading.is_active, self.watches["Pod"].present())
        return sorted(
            (pod for pod in pods if (own := reading.workload(pod)) and workload in (None, own)), key=reading.key
        )

    def unique(self, name):
        return f"{name}-{next(self._numbers)}"

    def annotate(self, kind, key, annotations):
        self.kube.patch(kind, key, {"metadata": {"annotations": annotations}})

    def cordon(self, node, cordoned=True):
        self.kube.patch("Node", node, {"spec": {"unschedulable": cordoned}})

    def taint(self, node, key, tainted=True):
        while True:
            found = self.kube.get("Node", node)
            taints = [each for each in reading.taints(found) if each["key"] != key]
            taints += [{"key": key, "effect": "NoSchedule"}] if tainted else []
            patch = {"metadata": {"resourceVersion": found["metadata"]["resourceVersion"]}, "spec": {"taints": taints}}
            try:
                return self.kube.patch("Node", node, patch)
            except ApiError as error:
                if error.status != 409:
                    raise

    def kubectl(self, *arguments):
        with self.during(f"kubectl {' '.join(arguments)}") as note:
            note.data["code"], _, _ = self._run([self.cluster.plane.bin_dir / "kubectl", *arguments], None)

    def berth(self, *arguments, interrupt_after=None, **data):
        """Run a command, and note for the judge of `truth` what it said. `data` says what it is about."""
        with self.during(f"berth {' '.join(arguments)}", kind="berth", command=arguments[0], **data) as note:
            code, output, errors = self._run([*BERTH, *arguments], interrupt_after)
            note.version = int(self.kube.request("GET", "/api/v1/nodes", limit=1)["metadata"]["resourceVersion"])
            report = json.loads(output) if output.startswith("{") else None
            note.data |= {"code": code, "output": output, "errors": errors, "report": report}
            note.data["interrupted"] = interrupt_after is not None

    def _run(self, command, interrupt_after):
        folder = self.cluster.supervisor.folder
        env = children.environment() | {
            "KUBECONFIG": str(self.cluster.kubeconfig),
            "KUBECACHEDIR": str(folder / "kube"),
        }
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=env, text=True, **pipes) as process:
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=interrupt_after or 240)
                process.terminate()
                output, errors = process.communicate(timeout=120)
            finally:
                process.kill()
        return process.returncode, output, errors

    def now(self):
        """A history of nothing but the present state."""
        return History([(0, "ADDED", each) for watch in self.watches.values() for each in watch.present()])

    def save(self, file):
        events = [event for kind, watch in self.watches.items() for event in watch.events if kind != "Lease"]
        notes = [*self.notes, *recording.leaderless(self.watches["Lease"].events, time.time())]
        audit_log = (self.cluster.supervisor.folder / "audit").read_text(errors="replace")
        recording.save(file, events, recording.requests(audit_log), notes)
