"""The process's ports and its refusals to start."""

import http.client
import ipaddress
import ssl
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from berth_core.kube.resources import CRDS, TOPOLOGIES
from tests.support.cluster import API_SERVER_ALONE
from tests.support.extender import pinned_pod
from tests.support.waiting import wait_until

OFFER = {"Pod": pinned_pod("a", 2), "NodeNames": ["n1"]}


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster(**API_SERVER_ALONE)


def self_signed(folder, name):
    """One file with a certificate for 127.0.0.1 and its key."""
    key, subject, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string(f"CN={name}"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path = folder / f"{name}.pem"
    path.write_bytes(certificate.public_bytes(pem) + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    return str(path)


def test_tls_admits_known_clients_alone_and_the_probe_port_has_no_verbs(cluster, tmp_path):
    server, client, stranger = (self_signed(tmp_path, name) for name in ("server", "client", "stranger"))
    port = cluster.supervisor.reserve_port()
    flags = ("--tls-cert-file", server, "--tls-key-file", server, "--client-ca-file", client, "--probe-port", str(port))
    extender = cluster.run("extender", *flags, settings={"extender": {"probeHost": "127.0.0.1"}}, wait=False)
    probes = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)

    def is_ready():
        extender.check()
        try:
            return probes.get("/readyz").is_success
        except httpx.ConnectError:
            return False

    def call(certificate):
        tls = ssl.create_default_context(cafile=server)
        if certificate:
            tls.load_cert_chain(certificate)
        return httpx.post(f"https://127.0.0.1:{extender.port}/filter", json=OFFER, verify=tls, trust_env=False)

    with probes:
        wait_until(is_ready, timeout=60)
        assert call(client).json()["NodeNames"] == ["n1"]
        for certificate in (stranger, None):
            with pytest.raises(httpx.TransportError):
                call(certificate)
        assert {probes.post(f"/{v}", json=OFFER).status_code for v in ("filter", "prioritize", "bind", "preempt")} == {
            404
        }
        assert 'berth_extender_verb_duration_seconds_count{verb="filter"} 1.0' in probes.get("/metrics").text
    assert (extender.stop(), extender.output()) == (0, "")


def test_bad_requests_get_errors_and_leave_no_traceback(cluster):
    extender = cluster.run("extender")

    def status(headers, body):
        connection = http.client.HTTPConnection("127.0.0.1", extender.port, timeout=10)
        try:
            connection.request("POST", "/filter", body, headers)
            return connection.getresponse().status
        finally:
            connection.close()

    # The body never comes, so an answer shows that it was not waited for.
    assert status({"Content-Length": str((256 << 20) + 1)}, b"") == 413
    assert status({}, b"{") == 400
    assert status({"Content-Length": "many"}, b"") == 400
    cut = http.client.HTTPConnection("127.0.0.1", extender.port)
    cut.request("POST", "/filter", b"{", {"Content-Length": "100"})
    cut.close()
    wait_until(lambda: cluster.metrics("extender").value("berth_extender_rejected_requests_total"), equals=3)
    assert extender.stop() == 0
    assert "Traceback" not in extender.output()


def test_a_missing_crd_is_one_line_that_names_the_fix(cluster):
    cluster.kube.delete(CRDS, TOPOLOGIES.full_name)
    wait_until(lambda: cluster.kube.get(CRDS, TOPOLOGIES.full_name) is None)

    extender = cluster.run("extender", wait=False)

    wait_until(lambda: extender.exit_code, equals=1, timeout=60)
    (line,) = extender.output().splitlines()
    assert "berth crds" in line
