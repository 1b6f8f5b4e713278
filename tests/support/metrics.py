"""Reads a process's /metrics."""

import urllib.request

from prometheus_client.parser import text_string_to_metric_families


class Metrics:
    def __init__(self, text):
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def value(self, name, /, **labels):
        """The sum of the samples that carry these labels; 0 if there is none yet."""
        return sum(s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items())

    def names(self):
        return {sample.name for sample in self.samples}


def scrape(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/metrics", timeout=30) as reply:
        return Metrics(reply.read().decode())
