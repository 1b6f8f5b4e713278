"""The logins that a kubeconfig's user may need before Berth has a token: exec plugins and OIDC."""

import asyncio
import base64
import contextlib
import json
import math
import os
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from berth_core.errors import BerthError
from berth_core.kube import kubeconfig
from berth_core.kube.kubeconfig import Context
from berth_core.objects.records import Document, seconds

_CLUSTER_INFO = ("server", "tls-server-name", "insecure-skip-tls-verify", "certificate-authority-data", "proxy-url")
_OIDC_MARGIN = 10.0  # kubectl's: it would not refresh a token any earlier


class Login(NamedTuple):
    """A kubeconfig user that has its token or certificate written out, and when those expire."""

    user: Document
    expires: float = math.inf


async def log_in(context: Context, files: Sequence[Path]) -> Login:
    """The context's user with a token or certificate, chosen as kubectl does.

    It may run a plugin or refresh a token.
    """
    user = {key: value for key, value in context.user.items() if value and key not in ("exec", "auth-provider")}
    if file := user.pop("tokenFile", None):
        with contextlib.suppress(*([OSError] if "token" in user else [])):
            user["token"] = (await asyncio.to_thread(Path(file).read_text)).strip()
    if user.keys() & {"token", "client-certificate", "client-certificate-data", "username"}:
        return Login(user)
    if context.user.get("auth-provider"):
        return await _oidc(context, files)
    return await _exec_plugin(context) if context.user.get("exec") else Login(user)


async def _exec_plugin(context: Context) -> Login:
    plugin = context.user["exec"]
    mode = plugin.get("interactiveMode", "IfAvailable")
    interactive = mode != "Never" and os.isatty(0)
    try:
        if mode == "Always" and not interactive:
            raise ValueError("it needs a terminal, and standard input is none")
        spec: Document = {"interactive": interactive}
        if plugin.get("provideClusterInfo"):
            spec["cluster"] = _cluster_info(context.cluster)
        request = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
        variables = {each["name"]: each["value"] for each in plugin.get("env") or ()}
        variables["KUBERNETES_EXEC_INFO"] = json.dumps(request)
        printed = await _run([plugin["command"], *(plugin.get("args") or ())], variables, interactive=interactive)
        return _exec_credential(json.loads(printed)["status"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        hint = plugin.get("installHint") if isinstance(error, FileNotFoundError) else None
        fix = " ".join((hint or "log in again, and check with `kubectl auth whoami`").split())
        raise BerthError(
            f"the credential plugin {plugin.get('command')!r} gave no credentials ({error}): {fix}"
        ) from None


def _exec_credential(status: Document) -> Login:
    user = {"token": status["token"]} if status.get("token") else {}
    if status.get("clientCertificateData"):
        user["client-certificate-data"] = base64.b64encode(status["clientCertificateData"].encode()).decode()
        user["client-key-data"] = base64.b64encode(status["clientKeyData"].encode()).decode()
    if not user:
        raise ValueError("it printed neither a token nor a certificate")
    return Login(user, seconds(status.get("expirationTimestamp")) or math.inf)


def _cluster_info(cluster: Document) -> Document:
    info = {key: cluster[key] for key in _CLUSTER_INFO if cluster.get(key)}
    if file := cluster.get("certificate-authority"):
        info.setdefault("certificate-authority-data", base64.b64encode(Path(file).read_bytes()).decode())
    for each in cluster.get("extensions") or ():
        if each["name"] == "client.authentication.k8s.io/exec":
            info["config"] = each["extension"]
    return info


async def _oidc(context: Context, files: Sequence[Path]) -> Login:
    """The user's OIDC token.

    kubectl refreshes it: a refresh token works once, so the next is saved under kubectl's lock.
    """
    if (name := context.user["auth-provider"].get("name")) != "oidc":
        raise BerthError(f"kubectl no longer has the auth provider {name!r}: use your cloud's credential plugin")
    if _id_token(context).expires - _OIDC_MARGIN <= time.time():
        command = ["kubectl", f"--context={context.name}", "get", "--raw=/version"]
        try:
            await _run(command, {"KUBECONFIG": os.pathsep.join(map(str, files))}, interactive=False)
        except (OSError, ValueError) as error:
            raise BerthError(
                f"the OIDC token has expired, and kubectl cannot renew it ({error}): log in again"
            ) from None
        context = kubeconfig.read(files, context.name)
    return _id_token(context)


def _id_token(context: Context) -> Login:
    token = (context.user["auth-provider"].get("config") or {}).get("id-token", "")
    try:
        expires = float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (IndexError, KeyError, ValueError):
        expires = 0.0
    return Login({"token": token}, expires)


async def _run(command: Sequence[str], variables: Mapping[str, str], *, interactive: bool) -> bytes:
    """What the command prints. Its standard error shows as it comes, since it may ask the user for a device code."""
    child = await asyncio.create_subprocess_exec(
        *command,
        env={**os.environ, **variables},
        stdin=None if interactive else asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    assert child.stdout is not None
    assert child.stderr is not None
    try:
        printed, complaint = await asyncio.gather(child.stdout.read(), _show(child.stderr))
        if await child.wait():
            raise ValueError(complaint or f"exit status {child.returncode}")
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
    return printed


async def _show(stream: asyncio.StreamReader) -> str:
    """Copy the stream to standard error, and return its end as one line."""
    end = ""
    while text := (await stream.read(4096)).decode(errors="replace"):
        sys.stderr.write(text)
        sys.stderr.flush()
        end = (end + text)[-300:]
    return " ".join(end.split())
