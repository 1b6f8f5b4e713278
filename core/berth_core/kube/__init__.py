"""Talking to the Kubernetes API server.

    credentials.py  finds the cluster and the user, with `kubeconfig.py` and `logins.py`
    resources.py    the kinds of object, and their URL paths
    client.py       single requests, lists and watches, with no retries
    reading.py      fresh reads, for decisions that must not rest on an informer
    writes.py       describes a write; `mergepatch.py` combines patches
    dispatcher.py   sends writes and retries them; `outcomes.py` says how they end
    backlog.py      orders the writes to one object, and `lanes.py` those to different objects
    events.py       posts Kubernetes Events
    published.py    the ConfigMaps in which the operator publishes its settings
    nesting.py      decodes objects that are nested deeper than Python can parse

The life of a write:

    submitted ──> waiting ──its lane has room──> running ──> done, skipped or failed
                   │   ^                            │
                   │   └──── a transient error ─────┘
                   └──> merged into a later write, or superseded by it
"""
