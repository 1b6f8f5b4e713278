"""Collects what users build on, as one line for each fact, so that an addition removes no line.

In a checkout of a release, `python -m tests.compatibility.surface FOLDER` writes FOLDER/surface.json.
"""

import ast
import contextlib
import enum
import functools
import importlib
import inspect
import json
import pkgutil
import subprocess
import sys
import tempfile
import typing
from pathlib import Path

import httpx
import typer
import yaml

from berth_cli.main import application
from berth_cli.spellings import rewritten
from berth_core import numa
from tests.support.cluster import SHORT_LEASE, Cluster
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/berth"
PACKAGES = ("berth_core", "berth_operator", "berth_extender", "berth_agent")
PROBES = ("GET /healthz", "GET /readyz", "GET /metrics")
VERBS = ("POST /filter", "POST /prioritize", "POST /bind", "POST /preempt")
_HOST_FILES = {
    "config.yaml": "kind: KubeletConfiguration",
    "devices/system/node/node0/meminfo": "MemTotal: 1024 kB",
    "devices/system/node/node0/distance": "10",
}

# In a process of its own, where no test has defined a metric.
_DEFINE_METRICS = """
import importlib, json, pkgutil, sys
from prometheus_client import REGISTRY

for name in sys.argv[1:]:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
defined = [each for each in REGISTRY._collector_to_names if getattr(each, "_name", "").startswith("berth_")]
print(json.dumps([[each._name, each._type, each._labelnames] for each in defined]))
"""


def commands():
    return set(_command("berth", typer.main.get_command(application())))


def _command(path, command):
    yield path
    yield from (f"{path} {name}" for name in command.context_settings.get("help_option_names", ()))
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        if parameter in arguments:
            spellings = [f"argument {arguments.index(parameter) + 1}"]
        else:
            value = "" if parameter.is_flag else " VALUE"
            spellings = [name + value for name in (*parameter.opts, *parameter.secondary_opts)]
            # A flag that now takes a value keeps its bare spelling if the command supplies one.
            spellings += [name for name in parameter.opts if value and rewritten([name], (), [name]) != [name]]
        facts = ["", *(f" accepts {choice}" for choice in _choices(command, parameter))]
        facts += [" is optional"] * (not parameter.required)
        facts += [" repeats"] * (parameter.multiple or parameter.nargs == -1)
        facts += [f" reads {parameter.envvar}"] * bool(parameter.envvar)
        yield from (f"{path} {spelling}{fact}" for spelling in spellings for fact in facts)
    for name, child in getattr(command, "commands", {}).items():
        yield from _command(f"{path} {name}", child)


def _choices(command, parameter):
    """From the function's annotation, since typer's own record of a type differs between its versions."""
    kinds = [typing.get_type_hints(inspect.unwrap(command.callback)).get(parameter.name)]
    for kind in kinds:
        kinds += typing.get_args(kind)
    enums = (kind for kind in kinds if isinstance(kind, enum.EnumMeta))
    return [member.value for kind in enums for member in kind] + [kind for kind in kinds if isinstance(kind, str)]


def crd_fields():
    found = set()
    for file in (ROOT / "crds").glob("*.yaml"):
        spec = yaml.safe_load(file.read_text())["spec"]
        name = f"{spec['names']['plural']}.{spec['group']}"
        found |= {f"{name} is {spec['scope']} {spec['names']['kind']}"}
        found |= {f"{name} is called {short}" for short in spec["names"].get("shortNames", ())}
        for version in (each for each in spec["versions"] if each["served"]):
            path = f"{name}/{version['name']} "
            found |= {f"{path}has /{each}" for each in version.get("subresources", ())}
            found |= set(_schema(path, version["schema"]["openAPIV3Schema"]))
    return found


def chart_values():
    schema = json.loads((CHART / "values.schema.json").read_text())
    return {*_schema("", schema), *_keys("", yaml.safe_load((CHART / "values.yaml").read_text()))}


def _schema(path, schema):
    kinds = schema.get("type", [])
    kinds = [kinds] if isinstance(kinds, str) else kinds
    kinds = [*kinds, *["integer", "string"] * schema.get("x-kubernetes-int-or-string", False)]
    yield from (f"{path}: {kind}" for kind in kinds or ([] if "anyOf" in schema else ["any"]))
    yield from (f"{path} = {json.dumps(value)}" for value in schema.get("enum", ()))
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        yield f"{path} keeps unknown fields"
    for name, child in schema.get("properties", {}).items():
        yield from _schema(f"{path}.{name}", child)
    for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(schema.get(keyword), dict):
            yield from _schema(path + step, schema[keyword])
    for alternative in schema.get("anyOf", ()):
        yield from _schema(path, alternative)


def _keys(path, values):
    for name, value in values.items():
        yield f"{path}.{name} is in values.yaml"
        if isinstance(value, dict):
            yield from _keys(f"{path}.{name}", value)


def metrics():
    output = subprocess.run([sys.executable, "-c", _DEFINE_METRICS, *PACKAGES], stdout=subprocess.PIPE, check=True)
    return {
        line
        for name, kind, labels in json.loads(output.stdout)
        for line in (f"{name} is a {kind}", *(f"{name} has the label {label}" for label in labels))
    }


@functools.cache
def words():
    """Every string that the code spells out whole, and each member of a Flag as a wake-up cause spells it."""
    found = set()
    for package in PACKAGES:
        for file in Path(importlib.import_module(package).__path__[0]).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.Constant) and isinstance(node.value, str):
                    found.add(node.value)
                elif isinstance(node, ast.ClassDef) and any(ast.unparse(b).endswith("Flag") for b in node.bases):
                    members = (each.targets[0].id for each in node.body if isinstance(each, ast.Assign))
                    found |= {f"node_{member.lower()}" for member in members}
    return found


def numa_api(*, imported=True):
    """With `imported`, a name counts wherever it is defined, so that a definition may move and leave an import."""
    found = set()
    for each in pkgutil.iter_modules(numa.__path__):
        module = importlib.import_module(f"{numa.__name__}.{each.name}")
        found.add(each.name)
        imports = (n for n in ast.parse(inspect.getsource(module)).body if isinstance(n, ast.Import | ast.ImportFrom))
        foreign = set() if imported else {alias.asname or alias.name for node in imports for alias in node.names}
        for name, value in vars(module).items():
            if not name.startswith("_") and name not in foreign:
                found |= set(_public(f"{each.name}.{name}", value))
    return found


def _public(path, value):
    yield path
    if not str(getattr(value, "__module__", "")).startswith("berth_"):
        return
    if isinstance(value, enum.EnumMeta):
        yield from (f"{path}.{name} = {member.value!r}" for name, member in value.__members__.items())
        return
    if callable(value):
        yield from _calls(path, value)
    if inspect.isclass(value):
        own = (base for base in value.__mro__ if base.__module__.startswith("berth_"))
        for name in {name for base in own for name in vars(base) if not name.startswith("_")}:
            member = getattr(value, name)
            yield from _public(f"{path}.{name}", member if inspect.isroutine(member) else None)


def _calls(path, function):
    """Each way to call it. A new optional parameter adds lines, and a new required one changes them all."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # an exception class with no __init__ of its own
        return
    positional = [each for each in parameters if each.kind <= each.VAR_POSITIONAL]
    keywords = [each for each in parameters if each.kind >= each.KEYWORD_ONLY]
    needed = [f"{each.name}=" for each in keywords if each.default is each.empty]
    names = [("*" if each.kind is each.VAR_POSITIONAL else "") + each.name for each in positional]
    fewest = sum(each.default is each.empty and each.kind is not each.VAR_POSITIONAL for each in positional)
    for count in range(fewest, len(positional) + 1):
        yield f"{path}({', '.join(names[:count] + needed)})"
    yield from (f"{path}(..., {each.name}=)" for each in keywords)


@contextlib.contextmanager
def running_roles():
    """A cluster with all three roles. The agent finds no kubelet in its folder, and serves all the same."""
    parts = {"controller_manager": False, "scheduler": False, "simulator": False, "settings": SHORT_LEASE}
    with Cluster(**parts) as cluster, tempfile.TemporaryDirectory() as folder:
        cluster.start()
        for name, text in _HOST_FILES.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        cluster.run("agent", "--node-name", "a", "--kubelet-root", folder, "--sysfs", folder, wait=False)
        wait_until(lambda: _serves(cluster["agent"].url, "GET /healthz"), "the agent to listen")
        wait_until(lambda: len(cluster.kube.list("ConfigMap", labels="berth.dev/settings")) >= 2)
        yield cluster


def routes(cluster):
    """A route exists if it gives any answer but "no such path" or "no such method"."""
    roles = ("operator", "extender", "agent")
    return {f"{role} {route}" for role in roles for route in PROBES + VERBS if _serves(cluster[role].url, route)}


def _serves(url, route):
    method, path = route.split()
    try:
        return httpx.request(method, url + path, json={}, trust_env=False).status_code not in (404, 405)
    except httpx.ConnectError:
        return False


def series(cluster):
    """The label values that each role exports before it has had any work."""
    return {
        f"{role} {sample.name}" + (f"{{{label}={value}}}" if label else "")
        for role in ("operator", "extender", "agent")
        for sample in cluster.metrics(role).samples
        if sample.name.startswith("berth_")
        for label, value in sample.labels.items() or [("", "")]
    }


def _record(folder):
    found = {
        "commands": commands(),
        "CRD fields": crd_fields(),
        "chart values": chart_values(),
        "metrics": metrics(),
        "berth_core.numa": numa_api(imported=False),
    }
    with running_roles() as cluster:
        found |= {"series": series(cluster), "routes": routes(cluster)}
    text = json.dumps({name: sorted(lines) for name, lines in found.items()}, indent=1)
    Path(folder, "surface.json").write_text(text + "\n")


if __name__ == "__main__":
    _record(sys.argv[1])
