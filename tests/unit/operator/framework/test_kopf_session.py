"""kopf's HTTP session, against a scripted API server. The test plays kopf."""

import asyncio
from types import SimpleNamespace

import pytest

from berth_core.kube.resources import CRDS, UNITED_DEPLOYMENTS
from berth_operator.framework.kopf_session import KopfSession
from tests.support.scripted import scripted


@pytest.mark.parametrize("resource", [UNITED_DEPLOYMENTS, CRDS], ids=lambda each: each.plural)
async def test_a_list_gives_kopf_a_version_to_watch_from_and_no_object_to_parse(resource):
    async with scripted() as (server, api):
        session = KopfSession(SimpleNamespace(api=api, custom_resources={UNITED_DEPLOYMENTS: None}))

        reply, query = await asyncio.gather(
            session.request("get", api.credentials.server + resource.collection()),
            server.page({"metadata": {"name": "large"}}, version="7", token="more"),
        )

    assert query == {"limit": "1"}
    assert await reply.json() == {"metadata": {"resourceVersion": "7"}}
