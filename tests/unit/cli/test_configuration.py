import pytest

from berth_core import configuration
from berth_core.apis.config.settings import Settings
from berth_core.errors import BerthError


@pytest.fixture
def load(tmp_path):
    def load(content="", flags=None, **environ):
        file = tmp_path / "berth.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return configuration.load(Settings, file, flags or {}, environ)

    return load


def test_flags_override_variables_which_override_the_file(load):
    settings = load(
        "port: 1\nhost: from-file\nlogLevel: error\nleaderElection: {leaseSeconds: 30, retrySeconds: 1}",
        {"port": 3, "host": None},
        BERTH_PORT="2",
        BERTH_LOG_LEVEL="debug",
        BERTH_LEADER_ELECTION__LEASE_SECONDS="40",
        BERTH_CONTEXT="007",
    )
    assert (settings.port, settings.log_level, settings.host, settings.context) == (3, "debug", "from-file", "007")
    assert (settings.leader_election.lease_seconds, settings.leader_election.retry_seconds) == (40, 1)


@pytest.mark.parametrize(
    "content",
    [
        "port: 7\r\n",
        "\ufeffport: 7",
        "port: 7".encode("utf-16"),
        "---\nport: 7\n---\n",
        '{"port": "7"}',
        "port: 7\nhost:",
    ],
)
def test_the_file_is_read_however_it_was_saved(load, content):
    assert load(content).port == 7


def test_the_variables_of_a_service_named_berth_are_not_settings(load):
    links = {
        "BERTH_PORT": "tcp://10.0.0.1:80",
        "BERTH_OPERATOR_SERVICE_HOST": "10.0.0.1",
        "BERTH_SERVICE_PORT_METRICS": "80",
        "BERTH_PORT_80_TCP_ADDR": "10.0.0.1",
    }
    assert load(**links) == Settings()


@pytest.mark.parametrize(
    ("content", "environ", "message"),
    [
        ("logLevl: info", {}, r"unknown setting 'logLevl' in '.*berth.yaml': did you mean 'logLevel'\?"),
        ("logLevl:", {}, r"unknown setting 'logLevl'"),
        ("log_level: info", {}, r"did you mean 'logLevel'\?"),
        ("leaseSeconds: 20", {}, r"did you mean 'leaderElection.leaseSeconds'\?"),
        ("leaderElection: {leaseSecs: 20}", {}, r"did you mean 'leaderElection.leaseSeconds'\?"),
        ("", {"BERTH_LOGLEVEL": "info"}, r"unknown variable 'BERTH_LOGLEVEL': did you mean 'BERTH_LOG_LEVEL'\?"),
        ("port: 1", {"BERTH_PORT": "http"}, r"setting 'port' in BERTH_PORT: .*integer.*\(got 'http'\)"),
        ("host: ''", {}, r"setting 'host' .*at least 1 character"),
        ("leaderElection: {leaseName: a/b}", {}, r"setting 'leaderElection.leaseName'"),
        ("", {"BERTH_MIGRATION": "{dryRun: true, dryRun: false}"}, r"BERTH_MIGRATION .*'dryRun' is set twice"),
        ("", {"BERTH_PORT": "2024-13-45"}, r"setting 'port' in BERTH_PORT"),
        ("port: yes", {}, r"setting 'port' .*\(got True\)"),
        ("leaderElection: {leaseSeconds: 5}", {}, r"setting 'leaderElection' .*renewDeadlineSeconds < leaseSeconds"),
        ("port: 1\nport: 2", {}, r"line 2 is not valid YAML: 'port' is set twice"),
        ("leaderElection:\n\tenabled: true", {}, r"line 2 is not valid YAML"),
        ("- port", {}, r"must hold one YAML mapping"),
        ("port: 1\n---\nport: 2", {}, r"must hold one YAML mapping"),
        (b"host: caf\xe9", {}, r"save it as UTF-8"),
    ],
)
def test_a_mistake_gets_one_line_that_names_the_fix(load, content, environ, message):
    with pytest.raises(BerthError, match=message) as caught:
        load(content, **environ)
    assert "\n" not in str(caught.value)


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(BerthError, match=r"No such file.*--config"):
        configuration.load(Settings, tmp_path / "absent.yaml", {}, {})


@pytest.mark.parametrize("blank", ["", " ", "\n", "# off"])
def test_a_blank_variable_lifts_nothing_that_the_file_sets(load, blank):
    assert load("migration: {dryRun: true}", BERTH_MIGRATION__DRY_RUN=blank, BERTH_MIGRATION=blank).migration.dry_run


def test_a_variable_replaces_a_selector_whole(load):
    file = "migration: {dryRun: true, labelSelector: {matchLabels: {a: b}}}"
    migration = load(file, BERTH_MIGRATION__LABEL_SELECTOR="{matchLabels: {c: d}}").migration
    assert (migration.label_selector, migration.dry_run) == ({"matchLabels": {"c": "d"}}, True)
