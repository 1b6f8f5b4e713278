"""A small synchronous client. A kind is a `Resource` or its name, such as "ConfigMap"; objects are plain dicts."""

import contextlib
import copy
import json
import socket
import threading

import httpx

from berth_core.kube.client import MERGE_PATCH, ApiError
from berth_core.kube.resources import Resource
from tests.support.waiting import wait_until

_DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


class Kube:
    """Bare names are in `namespace`; `other/name` reaches any other. Refusals raise `ApiError`."""

    def __init__(self, server, tls, token):
        self.namespace = "default"
        self.http = httpx.Client(
            base_url=server, verify=tls, headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False
        )
        self._kinds = {}

    def within(self, namespace):
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def request(self, method, path, body=None, *, content_type="application/json", **params):
        content = None if body is None else json.dumps(body)
        reply = self.http.request(method, path, content=content, params=params, headers={"Content-Type": content_type})
        if reply.is_error:
            raise ApiError.parse(reply.status_code, reply.content)
        return reply.json()

    def create(self, document):
        """The document needs a `kind`."""
        resource, namespace = self._scope(document["kind"], document["metadata"].get("namespace"))
        body = {"apiVersion": resource.api_version} | document
        return self.request("POST", resource.collection(namespace), body, fieldValidation="Strict")

    def apply(self, document):
        """Create or update, by server-side apply."""
        resource, namespace = self._scope(document["kind"], document["metadata"].get("namespace"))
        path = f"{resource.collection(namespace)}/{document['metadata']['name']}"
        body = {"apiVersion": resource.api_version} | document
        apply = "application/apply-patch+yaml"
        return self.request("PATCH", path, body, content_type=apply, fieldManager="tests", force="true")

    def add_priority_class(self, name, value):
        """Returns once a pod may use it: the admission plugin reads a cache, which lags."""
        self.apply({"kind": "PriorityClass", "metadata": {"name": name}, "value": value})
        spec = {"priorityClassName": name, "containers": [{"name": "app", "image": "app:1"}]}
        pod = {"metadata": {"generateName": "probe-"}, "spec": spec}

        def known():
            try:
                return self.request("POST", self.collection("Pod"), pod, dryRun="All")
            except ApiError as error:
                return "no PriorityClass" not in str(error)

        wait_until(known)

    def get(self, kind, name):
        """None if there is no such object."""
        return self._unless_absent("GET", self.path(kind, name))

    def list(self, kind, *, labels="", fields="", namespace=None):
        """`namespace=""` lists them all."""
        resource, namespace = self._scope(kind, namespace)
        return self.request("GET", resource.collection(namespace), labelSelector=labels, fieldSelector=fields)["items"]

    def patch(self, kind, name, body, subresource=""):
        """A merge patch, or a JSON patch if `body` is a list."""
        content_type = MERGE_PATCH if isinstance(body, dict) else "application/json-patch+json"
        return self.request("PATCH", self.path(kind, name, subresource), body, content_type=content_type)

    def delete(self, kind, name, **options):
        """`options` are DeleteOptions, such as `gracePeriodSeconds=0`. An absent object is no error."""
        return self._unless_absent("DELETE", self.path(kind, name), options)

    def delete_all(self, kind, *, labels="", **options):
        resource, namespace = self._scope(kind, None)
        self.request("DELETE", resource.collection(namespace), options, labelSelector=labels)

    def record(self, kind, *, labels="", namespace=None):
        """`with kube.record(PODS) as seen:` keeps every state that the objects pass through."""
        return Recorder(self, self.collection(kind, namespace), labels)

    def collection(self, kind, namespace=None):
        resource, namespace = self._scope(kind, namespace)
        return resource.collection(namespace)

    def path(self, kind, name, subresource=""):
        resource, namespace = self._scope(kind, None)
        return resource.path(f"{namespace}/{name}" if namespace and "/" not in name else name, subresource)

    def _unless_absent(self, method, path, body=None):
        try:
            return self.request(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def _scope(self, kind, namespace):
        name = kind.kind if isinstance(kind, Resource) else kind
        if name not in self._kinds:
            self._discover()
        resource, namespaced = self._kinds[name]
        namespace = self.namespace if namespace is None else namespace
        return kind if isinstance(kind, Resource) else resource, namespace if namespaced else ""

    def _discover(self):
        for root in ("/api", "/apis"):
            for group in self.http.get(root, headers=_DISCOVERY).json()["items"]:
                for version in group["versions"]:
                    for each in version.get("resources", ()):
                        kind = each["responseKind"]["kind"]
                        resource = Resource(
                            group["metadata"].get("name", ""), version["version"], each["resource"], kind
                        )
                        self._kinds.setdefault(kind, (resource, each["scope"] == "Namespaced"))


class Recorder:
    """`events` holds (type, object) in the server's order, beginning with the objects that already exist."""

    def __init__(self, kube, path, labels):
        listed = kube.request("GET", path, labelSelector=labels)
        self._events = []
        for each in listed["items"]:
            self._keep("ADDED", each)
        self._version = listed["metadata"]["resourceVersion"]
        self._kube, self._http, self._path, self._labels = kube, kube.http, path, labels
        self._stop, self._socket, self._error = threading.Event(), None, None
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if failure is None:
                self._await_latest()
        finally:
            self.close()

    def _await_latest(self):
        """Wait for the events behind what a list shows now, since a watch may lag by seconds."""
        listed = self._kube.request("GET", self._path, labelSelector=self._labels)["items"]
        newest = max((int(each["metadata"]["resourceVersion"]) for each in listed), default=0)
        wait_until(lambda: self._error or int(self._version) >= newest, "the recording to catch up")

    def close(self):
        self._stop.set()
        while self._thread.is_alive():
            with contextlib.suppress(OSError, AttributeError):
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)
            self._thread.join(0.1)

    @property
    def events(self):
        assert self._error is None, f"the recording has a gap: {self._error}"
        return list(self._events)

    def states(self, name):
        """Every version of one object."""
        return [each for _, each in self.events if each["metadata"]["name"] == name]

    def snapshots(self):
        """The objects that existed together after each event, by name."""
        present = {}
        for change, each in self.events:
            present[each["metadata"]["name"]] = each
            if change == "DELETED":
                del present[each["metadata"]["name"]]
            yield dict(present)

    def _follow(self):
        while not (self._stop.is_set() or self._error):
            params = {"watch": "true", "resourceVersion": self._version, "labelSelector": self._labels}
            with (
                contextlib.suppress(httpx.TransportError),  # the API server is restarting
                self._http.stream("GET", self._path, params=params, timeout=None) as reply,
            ):
                self._socket = reply.extensions["network_stream"].get_extra_info("socket")
                try:
                    for line in reply.iter_lines() if reply.is_success else ():
                        self._note(**json.loads(line))
                finally:
                    self._socket = None
            self._stop.wait(0.1)

    def _note(self, type, object):
        if type == "ERROR":
            self._error = None if object.get("code") in (429, 504) else object["message"]
        else:
            self._version = object["metadata"]["resourceVersion"]
            self._keep(type, object)

    def _keep(self, type, document):
        self._events.append((type, document))
