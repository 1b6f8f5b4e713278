"""Finds the API server and the user's credentials: as kubectl does, else from the pod's service account."""

import contextlib
import ipaddress
import logging
import math
import os
import ssl
import urllib.request
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from berth_core.errors import BerthError
from berth_core.kube import kubeconfig as kubeconfigs
from berth_core.kube import logins
from berth_core.objects.records import Document

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True, slots=True)
class Credentials:
    """Where the API server is, and how to prove who we are."""

    server: str
    context: str | None
    """None inside a pod that has no kubeconfig."""
    namespace: str
    """Where kubectl looks by default: the context's, else the pod's."""
    tls: ssl.SSLContext
    server_name: str | None = None
    proxy: str | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    pod_namespace: str | None = None
    expires: float = math.inf
    """When a login's token or certificate runs out, in seconds since the epoch."""

    @property
    def own_namespace(self) -> str:
        """The namespace in which Berth keeps its Lease and placeholders by default."""
        return self.pod_namespace or self.namespace


async def load(context: str | None = None, kubeconfig: str | Path | None = None) -> Credentials:
    """The credentials of a kubeconfig's context, after any login, or else of the pod. Raises `BerthError`."""
    # Imported here because it takes half a second, which `berth --help` should not pay.
    from kubernetes.aio import client, config

    logging.getLogger("kubernetes").setLevel(logging.ERROR)
    wanted = kubeconfigs.wanted(kubeconfig)
    files = _existing(wanted)
    found = client.Configuration()
    namespace, pod_namespace, expires = None, _pod_namespace(), math.inf
    try:
        if files:
            chosen = kubeconfigs.read(files, context)
            context, namespace = chosen.name, chosen.namespace
            _refuse_impersonation(chosen.user)
            user, expires = await logins.log_in(chosen, files)
            await config.load_kube_config_from_dict(_single_context(chosen.cluster, user), None, found)
        elif "KUBERNETES_SERVICE_HOST" in os.environ and not (context or kubeconfig):
            config.load_incluster_config(found)
        else:
            raise BerthError(
                f"no cluster found (no kubeconfig at {_joined(wanted)!r}):"
                " set KUBECONFIG, or start one with `berth sandbox`"
            )
        token = found.api_key.get("BearerToken")
        return Credentials(
            server=found.host,
            context=context,
            namespace=namespace or pod_namespace or "default",
            tls=_tls(found),
            server_name=found.tls_server_name,
            proxy=_proxy(found.host, found.proxy),
            headers={"Authorization": token.strip()} if token else {},
            pod_namespace=pod_namespace,
            expires=expires,
        )
    except BerthError:
        raise
    except Exception as error:  # a malformed file makes Python raise all sorts
        raise BerthError(
            f"cannot use {_joined(files) or 'the service account'!r} ({' '.join(str(error).split())}):"
            " check KUBECONFIG and --context with `kubectl config get-contexts`"
        ) from error


def _existing(files: Iterable[Path]) -> list[Path]:
    """The files that exist and are not empty: kubectl passes over the others."""
    return [file for file in files if file.is_file() and file.stat().st_size]


def _joined(files: Iterable[Path]) -> str:
    return os.pathsep.join(map(str, files))


def _single_context(cluster: Document, user: Document) -> Document:
    """A kubeconfig for the client library, which is left no login to do: it would waste an OIDC refresh token."""
    return {
        "clusters": [{"name": "only", "cluster": cluster}],
        "users": [{"name": "only", "user": user}],
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "current-context": "only",
    }


def _refuse_impersonation(user: Document) -> None:
    """Raise if the user impersonates another, since Berth would then act as someone else than kubectl does."""
    if any(user.get(key) for key in ("as", "as-uid", "as-groups", "as-user-extra")):
        raise BerthError("the kubeconfig's user impersonates another, which Berth cannot: choose another --context")


def _proxy(server: str, configured: str | None) -> str | None:
    proxies = urllib.request.getproxies_environment()
    proxy = configured or (None if _is_exempt(server, proxies.get("no", "")) else proxies.get(urlsplit(server).scheme))
    if not proxy:
        return None
    scheme, separator, _ = proxy.partition("://")
    if separator and scheme not in ("http", "https"):
        raise BerthError(f"Berth cannot use a {scheme!r} proxy: use an HTTP one, or name the cluster in NO_PROXY")
    return proxy if separator else f"http://{proxy}"


def _is_exempt(server: str, no_proxy: str) -> bool:
    """Whether the server is reached without a proxy, by Go's rules: loopback always is, and NO_PROXY takes ranges."""
    url, entries = urlsplit(server), [each.strip().lower() for each in no_proxy.split(",") if each.strip()]
    host = url.hostname or ""
    names = (f".{host}", f".{url.netloc.lower()}")
    if host == "localhost" or any(
        each == "*" or name.endswith(f".{each.lstrip('*.')}") for each in entries for name in names
    ):
        return True
    for each in ("127.0.0.0/8", "::1", *entries):
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(each, strict=False):
                return True
    return False


def _pod_namespace() -> str | None:
    return _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else None


def _tls(found: Any) -> ssl.SSLContext:
    tls = ssl.create_default_context(cafile=found.ssl_ca_cert)
    # Python 3.13 demands certificate extensions that many cluster authorities lack and kubectl does not.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if found.cert_file:
        tls.load_cert_chain(found.cert_file, found.key_file)
    if not found.verify_ssl:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls
