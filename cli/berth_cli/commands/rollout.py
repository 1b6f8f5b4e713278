"""`berth rollout`: what `kubectl rollout` does, which knows no custom resources."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from typing import Annotated, Any

import typer
import yaml
from typer.core import TyperCommand

from berth_cli import options
from berth_cli.following import following
from berth_cli.uniteddeployment import rollouts
from berth_core.apis.uniteddeployment import records, summary
from berth_core.apis.uniteddeployment.records import UnitedDeployment
from berth_core.apis.uniteddeployment.statusmodels import UnitedDeploymentStatus
from berth_core.errors import BerthError
from berth_core.kube.client import MERGE_PATCH, Api, connect
from berth_core.kube.resources import CONTROLLER_REVISIONS, UNITED_DEPLOYMENTS
from berth_core.objects import durations
from berth_core.objects.records import Document, from_document, key_of
from berth_core.runtime import process
from berth_core.runtime.informer import Informer
from berth_core.text import printable

command = typer.Typer(no_args_is_help=True, help="Follow, pause, undo or restart the rollout of a UnitedDeployment.")

Name = Annotated[str, typer.Argument(help="The UnitedDeployment: NAME, ud/NAME or NAMESPACE/NAME.")]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="Its namespace.", show_default="the context's")
]

_KUBECTL_SPELLINGS = {
    "--watch=true": "--watch",
    "--watch=false": "--no-watch",
    "--dry-run=client": "--dry-run",
    "--dry-run=server": "--dry-run",
}


class _KubectlFlags(TyperCommand):
    """Takes the switches that kubectl writes with a value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [_KUBECTL_SPELLINGS.get(each, each) for each in args])


@command.command(cls=_KubectlFlags)
def status(
    name: Name,
    namespace: Namespace = None,
    watch: Annotated[bool, typer.Option("--watch/--no-watch", "-w", help="Wait until the rollout has ended.")] = True,
    timeout: Annotated[str, typer.Option(help="How long to wait, such as 5m.", show_default="for ever")] = "0s",
    revision: Annotated[int, typer.Option(min=0, help="Fail if another revision than this is rolled out.")] = 0,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Wait for the rollout. Exits with 1 if it stalls, or the time is up."""
    try:
        patience = durations.parse(timeout)
    except ValueError as error:
        raise BerthError(f"--timeout: {error}") from None

    async def run() -> None:
        async with _found(name, namespace, context, kubeconfig) as (api, ud):
            try:
                async with asyncio.timeout(patience or None):
                    await _follow(api, ud, revision, watch=watch)
            except TimeoutError:
                raise BerthError(f"timed out after {timeout} waiting for {rollouts.title(ud)}") from None

    process.run(run())


@command.command()
def history(
    name: Name,
    namespace: Namespace = None,
    revision: Annotated[int, typer.Option(min=0, help="Print this revision's template.")] = 0,
    output: options.Format = options.Output.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """List the templates that it has run."""

    async def run() -> list[rollouts.Entry]:
        async with _found(name, namespace, context, kubeconfig) as (api, ud):
            entries = await _history(api, ud)
            return [rollouts.numbered(ud, entries, revision)] if revision else entries

    entries = process.run(run())
    if output is not options.Output.TEXT:
        keys = ("revision", "name", "changeCause", "template")
        output.echo({"items": [dict(zip(keys, each, strict=False)) for each in entries]})
    elif revision:
        typer.echo(yaml.safe_dump(entries[0].template), nl=False)
    else:
        rows = [(str(each.number), ",".join(each.images), each.change_cause or "<none>") for each in entries]
        width = max(len(images) for _, images, _ in [("", "IMAGES", ""), *rows])
        for number, images, cause in [("REVISION", "IMAGES", "CHANGE-CAUSE"), *rows]:
            typer.echo(printable(f"{number:8}  {images:{width}}  {cause}"))


@command.command(cls=_KubectlFlags)
def undo(
    name: Name,
    namespace: Namespace = None,
    to_revision: Annotated[int, typer.Option(min=0, help="Where to return.", show_default="the previous one")] = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Change nothing.")] = False,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Undo the last change of the template or the subsets' patches, or return to a revision."""

    async def run() -> None:
        async with _found(name, namespace, context, kubeconfig) as (api, ud):
            outcome, patch = rollouts.undo(ud, await _history(api, ud), to_revision)
            if patch is not None:
                await _patch(api, ud, patch, dry_run=dry_run)
            _done(ud, outcome + (" (dry run)" if patch and dry_run else ""))

    process.run(run())


def _add_edit(verb: str, outcome: str, text: str, edit: Callable[[UnitedDeployment], Document]) -> None:
    @command.command(verb, help=text)
    def _(
        name: Name, namespace: Namespace = None, context: options.Context = None, kubeconfig: options.Kubeconfig = None
    ) -> None:
        async def run() -> None:
            async with _found(name, namespace, context, kubeconfig) as (api, ud):
                await _patch(api, ud, edit(ud))
                _done(ud, outcome)

        process.run(run())


_add_edit("pause", "paused", "Stop the rollout where it is, and make later templates wait.", rollouts.pause)
_add_edit("resume", "resumed", "Go on after `pause`, or after a subset in `pauseAfter`.", rollouts.resume)
_add_edit("restart", "restarted", "Replace every pod, as a rollout does.", lambda ud: rollouts.restart(ud, time.time()))


@contextlib.asynccontextmanager
async def _found(
    text: str, namespace: str | None, context: options.Context, kubeconfig: options.Kubeconfig
) -> AsyncIterator[tuple[Api, UnitedDeployment]]:
    namespace, name = options.split_name(text, namespace, options.UNITED_DEPLOYMENT)
    if not summary.is_name(name):
        raise BerthError(f"{name!r} is not the name of a UnitedDeployment: use lowercase letters, digits, '-' and '.'")
    async with connect(context, kubeconfig) as api:
        key = key_of(namespace or api.credentials.namespace, name)
        if (document := await api.get(UNITED_DEPLOYMENTS, key)) is None:
            raise BerthError(f"no UnitedDeployment {key!r}: list them with `berth status -A`")
        yield api, from_document(records.decode_united, document)


async def _follow(api: Api, first: UnitedDeployment, revision: int, *, watch: bool) -> None:
    fields, said = f"metadata.name={first.name}", ""
    informer = Informer(api, UNITED_DEPLOYMENTS, records.decode_united, namespace=first.namespace, fields=fields)
    async with following(informer) as changes:
        while (ud := informer.get(first.key)) is not None and ud.uid == first.uid:
            if revision:
                await _require_revision(api, ud, revision)
            done, line = rollouts.progress(ud)
            if line != said:
                typer.echo(printable(said := line))
            if done or not watch:
                return
            await changes.wait(None)
        raise BerthError(f"{rollouts.title(first)} has been deleted")


async def _require_revision(api: Api, ud: UnitedDeployment, wanted: int) -> None:
    stored = UnitedDeploymentStatus.read(ud.stored_status)
    if stored.observed_generation == ud.generation and stored.updated_revision:
        newest = await api.get(CONTROLLER_REVISIONS, key_of(ud.namespace, stored.updated_revision))
        if newest is not None and newest["revision"] != wanted:
            raise BerthError(f"{rollouts.title(ud)} is at revision {newest['revision']}, not {wanted}")


async def _history(api: Api, ud: UnitedDeployment) -> list[rollouts.Entry]:
    return rollouts.history(ud, await api.documents(CONTROLLER_REVISIONS, ud.namespace))


async def _patch(api: Api, ud: UnitedDeployment, patch: Document, *, dry_run: bool = False) -> None:
    body = patch | {"metadata": patch.get("metadata", {}) | {"uid": ud.uid}}
    params = {"fieldManager": "berth-rollout"} | ({"dryRun": "All"} if dry_run else {})
    await api.request("PATCH", UNITED_DEPLOYMENTS.path(ud.key), body, params=params, content_type=MERGE_PATCH)


def _done(ud: UnitedDeployment, outcome: str) -> None:
    typer.echo(f"uniteddeployment.apps.kruise.io/{ud.name} {outcome}")
