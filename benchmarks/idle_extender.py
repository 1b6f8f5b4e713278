"""The do-nothing extender: it passes every node, scores each 0 and binds. `PORT [--no-scores]`."""

import sys

import msgspec
from fastapi import Request, Response

from berth_core import process, serving, writes
from berth_core.api import connect
from berth_core.records import Record, key_of


class Offer(msgspec.Struct, rename="pascal"):
    node_names: list[str]


class Priority(msgspec.Struct, rename="pascal"):
    host: str
    score: int = 0


def _reply(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


async def serve(port: int, scores: bool) -> None:
    offers = msgspec.json.Decoder(Offer)

    async def filter_nodes(request: Request) -> Response:
        return _reply(offers.decode(await request.body()))

    async def prioritize(request: Request) -> Response:
        names = offers.decode(await request.body()).node_names
        return _reply(list(map(Priority, names)) if scores else [])

    async def bind(request: Request) -> Response:
        chosen = msgspec.json.decode(await request.body())
        pod = Record(key=key_of(chosen["PodNamespace"], chosen["PodName"]), uid=chosen["PodUID"], version=0)
        await api.request(*writes.bind(pod, chosen["Node"]).request())
        return _reply({})

    app = serving.probe_app(lambda: True)
    for path, verb in (("/filter", filter_nodes), ("/prioritize", prioritize), ("/bind", bind)):
        app.add_route(path, verb, methods=["POST"])
    async with connect() as api:
        await serving.serve(app, serving.listen("127.0.0.1", port))


if __name__ == "__main__":
    process.run(serve(int(sys.argv[1]), "--no-scores" not in sys.argv))
