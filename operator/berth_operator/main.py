"""`berth operator`: runs kopf with the handlers of `handlers.py`, and with settings from flags too."""

import asyncio
import logging
from pathlib import Path
from typing import Any, cast

import kopf

from berth_core.apis.config.settings import Settings
from berth_core.errors import BerthError
from berth_core.runtime import loops
from berth_operator import handlers  # noqa: F401  (importing it registers the handlers)


def run(settings: Settings, kubeconfig: Path | None) -> None:
    """Run until SIGINT or SIGTERM. Raises `BerthError` if the operator cannot go on."""
    logging.getLogger("kopf.activities").setLevel(logging.CRITICAL)  # they would repeat the error that is raised here
    try:
        with asyncio.Runner(loop_factory=loops.new_event_loop) as runner:
            kopf.run(
                loop=runner.get_loop(),
                memo=kopf.Memo(settings=settings, kubeconfig=kubeconfig),
                clusterwide=True,
                standalone=True,  # a Lease elects the leader, since kopf's peering is no lock
                # Otherwise kopf looks up the user's name, and the image's user has none. The type is private to kopf.
                identity=cast(Any, "berth"),
            )
    except Exception as error:
        if isinstance(error.__cause__, BerthError):  # kopf wraps a handler's error
            raise error.__cause__ from None
        raise
