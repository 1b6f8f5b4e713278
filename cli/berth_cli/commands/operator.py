"""`berth operator`."""

from berth_cli import options
from berth_core import configuration
from berth_core.apis.config.settings import Settings
from berth_operator import main


def command(
    port: options.Port = None,
    host: options.Host = None,
    config: options.Config = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
    namespace: options.OwnNamespace = None,
    scheduler_name: options.SchedulerName = None,
    log_level: options.LogLevel = None,
) -> None:
    """Run the UnitedDeployment and PodMigrationJob controllers."""
    flags = {
        "port": port,
        "host": host,
        "context": context,
        "namespace": namespace,
        "schedulerName": scheduler_name,
        "logLevel": log_level,
    }
    main.run(configuration.load(Settings, config, flags), kubeconfig)
