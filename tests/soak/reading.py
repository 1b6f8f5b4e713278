"""What the judges read of API objects. None of Berth's own code is used, so that no fault of its can hide itself."""

FINAL_PHASES = ("Succeeded", "Failed", "Aborted")


def key(document):
    metadata = document["metadata"]
    return "/".join(filter(None, (metadata.get("namespace"), metadata["name"])))


def uid(document):
    return document["metadata"]["uid"]


def version(document):
    return int(document["metadata"]["resourceVersion"])


def labels(document):
    return document["metadata"].get("labels", {})


def annotations(document):
    return document["metadata"].get("annotations", {})


def workload(document):
    """`namespace/name` of the workload to which an object belongs: the soak labels each with its name. Else ""."""
    name = labels(document).get("app")
    return f"{document['metadata']['namespace']}/{name}" if name else ""


def controller(document):
    return next((each for each in document["metadata"].get("ownerReferences", ()) if each.get("controller")), {})


def condition(document, kind):
    return next((each for each in document.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def phase(document):
    return document.get("status", {}).get("phase", "Pending")


def is_active(document):
    """Whether a pod or a job exists, and is neither finished nor being deleted."""
    return bool(document) and "deletionTimestamp" not in document["metadata"] and phase(document) not in FINAL_PHASES


def is_ready(document):
    return is_active(document) and condition(document, "Ready").get("status") == "True"


def node_name(pod):
    return pod["spec"].get("nodeName", "")


def silent(nodes):
    """The names of the nodes that do not report."""
    return [key(each) for each in nodes if condition(each, "Ready").get("status") == "Unknown"]


def taints(node):
    return node["spec"].get("taints", [])


def is_berths(name):
    """Whether the key of a taint, a label or an annotation is Berth's own, and not the sandbox's."""
    return "berth.dev/" in name and "berth.dev/simulated" not in name


def is_placeholder(pod):
    """Whether the pod only keeps room, for the job or the waiting pod whose UID ends its name."""
    return bool({"berth.dev/placeholder", "berth.dev/nomination"} & {*labels(pod)})


def is_extra(pod):
    """Whether a Deployment's pod runs beside those of its ReplicaSet, which does not count it."""
    return "pod-template-hash" in labels(pod) and controller(pod).get("kind") != "ReplicaSet"


def goes_first(pod):
    """Whether the pod's deletion cost is lower than any rank in a spread could make it."""
    return int(annotations(pod).get("controller.kubernetes.io/pod-deletion-cost", 0)) < -1000


def mentions(document, text):
    return any(text in value for value in annotations(document).values())


def millicpus(pod):
    amounts = (each.get("resources", {}).get("requests", {}).get("cpu", "0") for each in pod["spec"]["containers"])
    return sum(map(milli, amounts))


def milli(amount):
    return int(amount[:-1]) if amount.endswith("m") else int(amount) * 1000


def pod_of(job):
    """The key of the pod that a job moves."""
    return "{namespace}/{name}".format(**job["spec"]["podRef"])


def mode(job):
    """The mode in which a job says that it works."""
    stated = job["spec"].get("mode", "Auto")
    return condition(job, "Mode").get("reason", stated)


def selects(selector, document):
    """Whether a label selector matches. The soak's have no operator but `In`."""
    wanted = {name: [value] for name, value in selector.get("matchLabels", {}).items()}.items()
    expressions = [(each["key"], each["values"]) for each in selector.get("matchExpressions", ())]
    return all(labels(document).get(name) in values for name, values in (*wanted, *expressions))


def allows(pod, node):
    """Whether the pod's node selector and required node affinity match the node."""
    affinity = pod["spec"].get("affinity", {}).get("nodeAffinity", {})
    terms = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {}).get("nodeSelectorTerms", [{}])
    selector = {"matchLabels": pod["spec"].get("nodeSelector", {})}
    return selects(selector, node) and any(selects(term, node) for term in terms)
