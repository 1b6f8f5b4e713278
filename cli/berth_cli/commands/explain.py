"""`berth explain`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from berth_cli import options
from berth_cli.explain import manifests, observe, render, subjects
from berth_cli.explain.answers import Explainer
from berth_cli.explain.applied import AppliedApi
from berth_cli.explain.subjects import Subject
from berth_core.errors import BerthError
from berth_core.kube.client import Api, ApiError, connect
from berth_core.kube.resources import PODS
from berth_core.objects import pods
from berth_core.objects.records import Document, from_document, key_of
from berth_core.runtime import process


def command(
    name: Annotated[
        str | None, typer.Argument(help="A pod's NAME or NAMESPACE/NAME, or KIND/NAME.", show_default=False)
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option("--filename", "-f", help="A file or a directory of manifests; - is standard input. May repeat."),
    ] = None,
    recursive: Annotated[bool, typer.Option("--recursive", "-R", help="Also read the directories within.")] = False,
    namespace: options.PodNamespace = None,
    node: Annotated[
        list[str] | None, typer.Option("--node", help="Only this node, in detail; may be repeated.")
    ] = None,
    all_nodes: Annotated[bool, typer.Option("--all-nodes", help="Show every node in detail.")] = False,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit with 3 unless all is known to fit.")] = False,
    output: options.Format = options.Output.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Say whether a pod or workload fits, how many more would, and if none, why. Nothing changes."""
    if (name is None) == (not files):
        raise BerthError("name a pod or a workload, or give manifests with -f, but not both")
    documents = manifests.read(files or (), recursive=recursive)
    if files:
        _check(subjects.of(documents), files, namespace)

    async def run() -> list[Document]:
        async with connect(context, kubeconfig) as connected:
            api, default = AppliedApi(connected), namespace or connected.credentials.namespace
            await api.apply(applied := manifests.latest(documents, default), default)
            found, live = await _look_up(api, name, namespace) if name is not None else (subjects.of(applied), None)
            listing = await observe.listing(api, found[0].namespace or default)
            explainer = Explainer(api, listing, [options.node_name(each) for each in node or ()])
            return await explainer.answers(found, default, from_document(pods.decode, live) if live else None)

    answers = process.run(run())
    if output is options.Output.TEXT:
        render.show(render.explanations(answers, in_detail=all_nodes or bool(node)))
    else:
        output.echo(answers[0] if len(answers) == 1 else {"items": answers})
    if exit_code and not all(each["fits"] for each in answers):
        raise typer.Exit(3)  # 1 is an error, and 2 a wrong flag


def _check(found: Sequence[Subject], files: Sequence[Path], namespace: str | None) -> None:
    if not found:
        named = " with ".join(repr(str(file)) for file in files)
        raise BerthError(f"{named} holds no Pod and no workload with a pod template: check `kind` and `spec`")
    if other := next(
        (each.namespace for each in found if namespace and each.namespace not in (None, "", namespace)), None
    ):
        raise BerthError(f"the manifest's namespace {other!r} and --namespace {namespace!r} disagree: give it once")


async def _look_up(api: Api, text: str, namespace: str | None) -> tuple[list[Subject], Document | None]:
    """The subjects of a live object, and the object itself if it is a pod."""
    first, slash, _ = text.partition("/")
    resource = None
    # A namespace may be called like a kind, so an existing pod wins.
    if slash and not (text.count("/") == 1 and await _may_be_pod(api, text)):
        resource = await observe.resource_named(api, first)
    namespace, name = options.split_name(text, namespace, [first.lower().partition(".")[0]] if resource else [])
    resource, key = resource or PODS, key_of(namespace or api.credentials.namespace, name)
    if (document := await api.get(resource, key)) is None:
        raise BerthError(f"there is no {resource.kind.lower()} {key!r}: check its name and --namespace")
    if not (found := subjects.of([document])):
        raise BerthError(f"{resource.kind} {key} has no pod template: name a pod, or the workload that makes pods")
    return found, document if resource == PODS else None


async def _may_be_pod(api: Api, key: str) -> bool:
    try:
        return await api.get(PODS, key) is not None
    except ApiError:  # no such namespace is the user's
        return False
