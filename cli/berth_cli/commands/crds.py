"""`berth crds`."""

from typing import Annotated

import typer

from berth_cli import crds
from berth_core.errors import BerthError


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME]...", help="Such as uniteddeployments.apps.kruise.io. By default, all."),
    ] = None,
) -> None:
    """Print this version's CustomResourceDefinitions, for `kubectl apply -f -`."""
    shipped = {each["metadata"]["name"]: each for each in crds.definitions()}
    for name in names or ():
        if name not in shipped:
            raise BerthError(f"{name} is not one of Berth's CRDs, which are {', '.join(shipped)}")
    typer.echo(crds.as_yaml(shipped[name] for name in names or shipped), nl=False)
