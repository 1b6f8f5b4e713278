"""The kinds of object that Berth reads and writes, and their URL paths."""

from dataclasses import dataclass
from urllib.parse import quote

from berth_core.errors import BerthError


class IllegalNameError(BerthError, ValueError):
    """Raised for text that cannot be the name of any object."""


@dataclass(frozen=True, slots=True)
class Resource:
    """A kind of object that the API server serves, such as pods."""

    group: str
    version: str
    plural: str
    kind: str

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def full_name(self) -> str:
        """The plural with its group, as a CRD is named: `deployments.apps`."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def crd_command(self) -> str:
        """The shell command that installs or updates Berth's CRD of this kind."""
        return f"berth crds {self.full_name} | kubectl apply -f -"

    @property
    def discovery_path(self) -> str:
        """The path that lists the resources of this group and version."""
        root = f"/apis/{_segment(self.group)}" if self.group else "/api"
        return f"{root}/{_segment(self.version)}"

    def collection(self, namespace: str = "") -> str:
        """The path that lists these objects, in one namespace or in all."""
        scope = f"/namespaces/{_segment(namespace)}" if namespace else ""
        return f"{self.discovery_path}{scope}/{_segment(self.plural)}"

    def path(self, key: str, subresource: str = "") -> str:
        """The path of the object `namespace/name`, or `name` if it is cluster-scoped."""
        namespace, slash, name = key.rpartition("/")
        if slash:
            _segment(namespace)
        path = f"{self.collection(namespace)}/{_segment(name)}"
        return f"{path}/{subresource}" if subresource else path


def _segment(name: str) -> str:
    # The API server decodes %2F before it routes, so escaping alone would not keep a name a name.
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise IllegalNameError(f"{name!r} is not a Kubernetes name: use letters, digits, '-' and '.'")
    return quote(name, safe=":")


PODS = Resource("", "v1", "pods", "Pod")
NODES = Resource("", "v1", "nodes", "Node")
EVENTS = Resource("", "v1", "events", "Event")
NAMESPACES = Resource("", "v1", "namespaces", "Namespace")
VOLUMES = Resource("", "v1", "persistentvolumes", "PersistentVolume")
VOLUME_CLAIMS = Resource("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim")
QUOTAS = Resource("", "v1", "resourcequotas", "ResourceQuota")
CSI_NODES = Resource("storage.k8s.io", "v1", "csinodes", "CSINode")
DEPLOYMENTS = Resource("apps", "v1", "deployments", "Deployment")
REPLICA_SETS = Resource("apps", "v1", "replicasets", "ReplicaSet")
STATEFUL_SETS = Resource("apps", "v1", "statefulsets", "StatefulSet")
DAEMON_SETS = Resource("apps", "v1", "daemonsets", "DaemonSet")
CONTROLLER_REVISIONS = Resource("apps", "v1", "controllerrevisions", "ControllerRevision")
JOBS = Resource("batch", "v1", "jobs", "Job")
DISRUPTION_BUDGETS = Resource("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget")
PRIORITY_CLASSES = Resource("scheduling.k8s.io", "v1", "priorityclasses", "PriorityClass")
LEASES = Resource("coordination.k8s.io", "v1", "leases", "Lease")
RESOURCE_SLICES = Resource("resource.k8s.io", "v1", "resourceslices", "ResourceSlice")
DEVICE_CLASSES = Resource("resource.k8s.io", "v1", "deviceclasses", "DeviceClass")
RESOURCE_CLAIMS = Resource("resource.k8s.io", "v1", "resourceclaims", "ResourceClaim")
CLAIM_TEMPLATES = Resource("resource.k8s.io", "v1", "resourceclaimtemplates", "ResourceClaimTemplate")
CRDS = Resource("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition")
UNITED_DEPLOYMENTS = Resource("apps.kruise.io", "v1alpha1", "uniteddeployments", "UnitedDeployment")
WORKLOAD_SPREADS = Resource("apps.kruise.io", "v1alpha1", "workloadspreads", "WorkloadSpread")
MIGRATION_JOBS = Resource("scheduling.koordinator.sh", "v1alpha1", "podmigrationjobs", "PodMigrationJob")
NODE_CLAIMS = Resource("karpenter.sh", "v1", "nodeclaims", "NodeClaim")
TOPOLOGIES = Resource("topology.node.k8s.io", "v1alpha2", "noderesourcetopologies", "NodeResourceTopology")
