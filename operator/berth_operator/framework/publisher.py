"""Publishes the operator's settings in ConfigMaps, from which the command line predicts what the operator will do."""

import logging

from berth_core.apis.config.settings import Settings
from berth_core.kube import published, writes
from berth_core.kube.client import ApiError
from berth_core.kube.published import CONFIG_MAPS
from berth_core.objects.records import Record, key_of
from berth_core.runtime.workqueue import Result
from berth_operator.framework.controller import Controller
from berth_operator.framework.manager import Manager

log = logging.getLogger(__name__)


class SettingsPublisher(Controller):
    """Writes each ConfigMap once, on taking the lead. The keys are their namespaces and names."""

    name = "settings"

    def __init__(self, manager: Manager, settings: Settings) -> None:
        super().__init__(manager)
        documents = published.documents(settings, manager.namespace)
        self._documents = {key_of(manager.namespace, each["metadata"]["name"]): each for each in documents}

    def start(self) -> None:
        for key in self._documents:
            self.queue.add(key)

    async def reconcile(self, key: str) -> Result:
        document = self._documents[key]
        try:
            if (stored := await self.manager.api.get(CONFIG_MAPS, key)) is None:
                write = writes.create(CONFIG_MAPS, document)
            else:
                record = Record(key=key, uid=stored["metadata"]["uid"], version=0)
                write = writes.patch(CONFIG_MAPS, record, document, current=stored)
            (await self.manager.dispatcher.submit(write)).require()
        except ApiError as error:
            if error.transient:
                raise
            log.warning("cannot publish ConfigMap %s, so the command line will assume the defaults: %s", key, error)
        return None
