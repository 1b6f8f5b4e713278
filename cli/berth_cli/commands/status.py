"""`berth status`."""

import asyncio
import sys
import time
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import typer
from rich.console import Console

from berth_cli import options, spreads
from berth_cli.following import following
from berth_cli.migration import overview, wave_marks
from berth_cli.uniteddeployment import table
from berth_core.apis.podmigrationjob import jobs
from berth_core.apis.uniteddeployment import records, summary
from berth_core.apis.workloadspread import summary as spread_summary
from berth_core.apis.workloadspread.records import decode_spread
from berth_core.errors import BerthError
from berth_core.kube.client import Api, ApiError, connect
from berth_core.kube.resources import MIGRATION_JOBS, NODES, UNITED_DEPLOYMENTS, WORKLOAD_SPREADS, Resource
from berth_core.objects.records import Document, Encoded, Record, key_of
from berth_core.runtime import process
from berth_core.runtime.informer import Informer

_CLAIMS_EVERY = 5.0  # a killed run's claim ends with no event
_SETTLE = 0.1
_PATIENCE = 60.0
_PIPE_WIDTH = 10_000  # so that a row stays one line, for grep


class _Kind(NamedTuple):
    """A custom resource that the command shows."""

    resource: Resource
    spellings: tuple[str, ...]
    key: str
    """Where the JSON output lists them."""
    decode: Callable[[Encoded], Record]
    summarise: Callable[[Any], Document]
    print_tables: Callable[[list[Document], Console], None]


_KINDS = (
    _Kind(
        UNITED_DEPLOYMENTS, options.UNITED_DEPLOYMENT, "items", records.decode_united, summary.of, table.print_tables
    ),
    _Kind(
        WORKLOAD_SPREADS,
        options.WORKLOAD_SPREAD,
        "workloadSpreads",
        decode_spread,
        spread_summary.of,
        spreads.print_tables,
    ),
)


def command(
    name: Annotated[
        str | None, typer.Argument(help="One UnitedDeployment or WorkloadSpread; by default all here.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="Where to look.", show_default="the context's")
    ] = None,
    all_namespaces: Annotated[bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")] = False,
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Print again at each change, until Ctrl-C.")] = False,
    output: options.Format = options.Output.TEXT,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show the drains and moves under way, and each subset's replicas, with why and until when it is skipped."""
    kinds = [kind for kind in _KINDS if name and options.names_kind(name, kind.spellings)] or list(_KINDS)
    if name is not None:
        namespace, name = options.split_name(name, namespace, kinds[0].spellings)

    def show(found: dict[str, list[Document]]) -> None:
        if output is not options.Output.TEXT:
            output.echo({"items": []} | found, streamed=watch)
        elif found:
            console = Console(highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH)
            overview.print_drains(found.get("drains", []), console)
            overview.print_moves(found.get("moves", []), console)
            for kind in kinds:
                kind.print_tables(found.get(kind.key, []), console)
        else:
            hint = "" if all_namespaces else " Try --all-namespaces."
            typer.echo(f"No UnitedDeployments or WorkloadSpreads here, and no drains or moves.{hint}")

    async def connected() -> None:
        async with connect(context, kubeconfig) as api:
            where = "" if all_namespaces else namespace or api.credentials.namespace
            try:
                await _follow(api, kinds, where, name, show, watch=watch)
            except* BrokenPipeError as closed:
                raise closed.exceptions[0] from None  # typer ends quietly on a bare one, as `| head` expects

    try:
        process.run(connected())
    except process.Interrupted:
        if not watch:
            raise


async def _follow(
    api: Api,
    kinds: Sequence[_Kind],
    namespace: str,
    name: str | None,
    show: Callable[[dict[str, list[Document]]], None],
    *,
    watch: bool,
) -> None:
    """A cluster or a user that lacks a resource just shows none of it, but one must be readable."""
    first = kinds[0].resource.kind
    if name is not None and not summary.is_name(name):
        raise BerthError(f"{name!r} is not the name of a {first}: use lowercase letters, digits, '-' and '.'")
    fields = f"metadata.name={name}" if name else ""
    all_jobs = Informer(api, MIGRATION_JOBS, jobs.decode)
    marked = Informer(api, NODES, wave_marks.decode, labels=wave_marks.RUN)
    of_moves: list[Informer[Any]] = [] if name else [all_jobs, marked]
    of_moves = [each for each in of_moves if await _is_listable(api, each.resource, "")]
    # With nothing else to show, the first kind's informer says what is missing.
    others = [kind for kind in kinds[1:] if await _is_listable(api, kind.resource, namespace)]
    needless = all_jobs in of_moves and not await _is_listable(api, kinds[0].resource, namespace)
    kinds = others if needless else [kinds[0], *others]
    informers = [Informer(api, kind.resource, kind.decode, namespace=namespace, fields=fields) for kind in kinds]
    try:
        async with asyncio.timeout(_PATIENCE) as listing, following(*informers, *of_moves) as changes:
            listing.reschedule(None)
            if name and not any(map(len, informers)):
                raise BerthError(f"no {first} {key_of(namespace, name)!r}: list them with `berth status -A`")
            shown = None
            while True:
                found = {
                    kind.key: [kind.summarise(each) for each in sorted(informer.values(), key=lambda each: each.key)]
                    for kind, informer in zip(kinds, informers, strict=True)
                    if len(informer)
                }
                under_way = {
                    "drains": overview.of_drains(all_jobs.values(), list(marked.values()), time.time()),
                    "moves": overview.of_moves(all_jobs.values(), namespace),
                }
                found |= {key: entries for key, entries in under_way.items() if entries}
                if found != shown:
                    show(shown := found)
                if not watch:
                    return
                await changes.wait(_CLAIMS_EVERY if len(marked) else None)
                await asyncio.sleep(_SETTLE)
    except TimeoutError:
        raise BerthError(f"the API server did not list the {first}s within a minute: try again") from None


async def _is_listable(api: Api, resource: Resource, namespace: str) -> bool:
    try:
        await api.request("GET", resource.collection(namespace), params={"limit": "1"})
    except ApiError as error:
        return error.status not in (403, 404)
    return True
