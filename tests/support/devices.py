"""DRA's objects, as documents."""

DRIVER = "gpu.example.org"


def document(kind, name, spec, namespace=None):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec}


def cel(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def gpu(name, model="a100", memory="40Gi", numa=0, **more):
    attributes = {"model": {"string": model}, "numa": {"int": numa}}
    return {"name": name, "attributes": attributes, "capacity": {"memory": {"value": memory}}, **more}


def resource_slice(node, devices, *, name=None, driver=DRIVER, generation=1, slices=1, reach=None):
    pool = {"name": node, "generation": generation, "resourceSliceCount": slices}
    spec = {"driver": driver, "pool": pool, "devices": devices, **(reach or {"nodeName": node})}
    return document("ResourceSlice", name or node, spec)


def device_class(name="gpu", driver=DRIVER):
    return document("DeviceClass", name, {"selectors": cel(f'device.driver == "{driver}"')})


def ask(*expressions, of="gpu", **more):
    return {"deviceClassName": of, "selectors": cel(*expressions), **more}


def asking(*asks, constraints=()):
    """A claim's spec. A list among the `asks` is a request with alternatives."""

    def request(name, wanted):
        if isinstance(wanted, list):
            return {"name": name, "firstAvailable": [{"name": f"a{n}", **each} for n, each in enumerate(wanted)]}
        return {"name": name, "exactly": wanted}

    requests = [request(f"r{number}", each) for number, each in enumerate(asks)]
    return {"devices": {"requests": requests, "constraints": list(constraints)}}


def template(spec, name="gpu", namespace=None):
    return document("ResourceClaimTemplate", name, {"spec": spec}, namespace)


def claim(spec, name="shared", namespace=None):
    return document("ResourceClaim", name, spec, namespace)
