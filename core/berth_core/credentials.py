"""Finds the cluster as kubectl does, else from inside a pod."""

import logging
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from berth_core.errors import BerthError

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True, slots=True)
class Credentials:
    server: str
    context: str | None
    """None inside a pod that has no kubeconfig."""
    namespace: str
    tls: ssl.SSLContext
    server_name: str | None = None
    proxy: str | None = None
    headers: dict[str, str] = field(default_factory=dict, repr=False)


async def load(context: str | None = None, kubeconfig: str | Path | None = None) -> Credentials:
    # Imported here because it takes half a second, which `berth --help` should not pay.
    from kubernetes.aio import client, config

    logging.getLogger("kubernetes").setLevel(logging.ERROR)
    wanted = str(kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config")
    files = _existing(wanted)
    found = client.Configuration()
    namespace = _pod_namespace()
    try:
        if files:
            context = context or _current_context(files)
            loader = await config.load_kube_config(files, context, found, persist_config=False)
            context = loader.current_context["name"]
            namespace = namespace or loader.current_context["context"].get("namespace")
        elif "KUBERNETES_SERVICE_HOST" in os.environ and not (context or kubeconfig):
            config.load_incluster_config(found)
        else:
            raise BerthError(
                f"no cluster found (no kubeconfig at {wanted!r}): set KUBECONFIG, or start one with `berth sandbox`"
            )
        token = found.api_key.get("BearerToken")
        return Credentials(
            server=found.host,
            context=context,
            namespace=namespace or "default",
            tls=_tls(found),
            server_name=found.tls_server_name,
            proxy=found.proxy,
            headers={"Authorization": token.strip()} if token else {},
        )
    except BerthError:
        raise
    except Exception as error:  # the loader passes on whatever a malformed file makes Python raise
        raise BerthError(
            f"cannot use {files or 'the service account'!r} ({' '.join(str(error).split())}):"
            " check KUBECONFIG and --context with `kubectl config get-contexts`"
        ) from error


def _existing(paths: str) -> str:
    """kubectl passes over missing and empty files."""
    files = [Path(each).expanduser() for each in paths.split(os.pathsep) if each]
    return os.pathsep.join(str(file) for file in files if file.is_file() and file.stat().st_size)


def _current_context(files: str) -> str | None:
    """kubectl takes it from the first file that sets it; the client library would take the last."""
    documents = (yaml.safe_load(Path(file).read_bytes()) or {} for file in files.split(os.pathsep))
    return next((name for document in documents if (name := document.get("current-context"))), None)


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
