"""Log formats that write one line for each entry, whatever its message contains."""

import json
import logging
from datetime import UTC, datetime

from berth_core.text import printable

_LIBRARIES = ("kopf", "uvicorn", "aiohttp", "asyncio", "grpc")


class JsonFormatter(logging.Formatter):
    """Formats a log entry as one JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class TextFormatter(logging.Formatter):
    """Formats a log entry as text, escaping control characters so that a message cannot forge a line."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{self.formatTime(record)} {record.levelname.lower()} {record.name}: {printable(record.message)}"


def configure(level: str, style: str) -> None:
    """Send the process's logs to standard error. `style` is `json` or `text`."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if style == "json" else TextFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _LIBRARIES:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.getLogger().level))
