"""The base of every settings model, and the settings that all roles share."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator
from pydantic.alias_generators import to_camel

Port = Annotated[int, Field(ge=0, le=65535)]
DNS_LABEL = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"
DNS_NAME = r"^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$"


class Section(BaseModel):
    """The base of the settings models.

    Keys are camelCase, an unknown one is an error, and descriptions become the docs.
    """

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, extra="forbid", frozen=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in given.items() if value is not None or key not in known}

    @field_validator("*", mode="before")
    @classmethod
    def _no_stray_boolean(cls, value: Any, info: ValidationInfo) -> Any:
        """Refuse a boolean for another type: YAML reads `off` as false, which would pass for 0 and lift a limit."""
        annotation = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
            raise ValueError("this is not a true-or-false setting")
        return value


class CommonSettings(Section):
    """The top-level settings, which all roles share."""

    context: str | None = Field(None, description="The kubeconfig context; by default the current one.")
    namespace: str | None = Field(
        None,
        pattern=DNS_LABEL,
        description="Berth's own namespace, for its lease and placeholders; by default the pod's, else the context's.",
    )
    scheduler_name: str = Field("berth", pattern=DNS_NAME, description="The scheduler that calls the extender.")
    host: str = Field("127.0.0.1", min_length=1, description="The address to listen on.")
    port: Port | None = Field(
        None, description="The port to listen on; by default 8080 (operator), 8888 (extender) or 8082 (agent)."
    )
    log_level: Literal["debug", "info", "warning", "error"] = Field("info", description="The least level logged.")
    log_format: Literal["json", "text"] = Field("json", description="One JSON object a line, or plain text.")
