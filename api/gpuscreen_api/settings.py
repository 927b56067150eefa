"""The service's settings, each read from a ``GPUSCREEN_*`` environment variable."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Any

import platformdirs
from pydantic import (
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from gpuscreen.errors import InputError
from gpuscreen.runtime.memory import parse_size, total_bytes
from gpuscreen_api.failures import PREFIX

DEFAULT_USER = "default"
_PORT = 8000
_USER_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,39}")
_KEY = re.compile(r"[!-~]+")


def _bytes(default: float) -> Any:
    """A size, which may be written like 8GiB."""
    return Field(int(default), ge=0)


class Settings(BaseSettings):
    """docs/deployment.md says what each is for."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, allow_inf_nan=False, frozen=True
    )

    host: str = "127.0.0.1"
    port: int = Field(_PORT, ge=0, le=65535)
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("gpuscreen"))
    database_url: SecretStr | None = None
    devices: str = Field("auto", pattern=r"^(auto|cpu|[0-9]{1,3}(,[0-9]{1,3})*)$")
    cluster: str | None = None
    memory_limit: str | None = None
    helpers: PositiveInt = 4
    retention_days: float | None = Field(None, gt=0, le=36_500)
    shutdown_seconds: float = Field(20, ge=0)
    log_level: str = Field("info", pattern="^(debug|info|warning|error)$")

    api_key: SecretStr | None = None
    api_keys: Annotated[dict[str, SecretStr], NoDecode] = {}
    cors_origins: Annotated[list[str], NoDecode] = []

    max_body_bytes: ByteSize = _bytes(32 << 30)
    max_json_bytes: ByteSize = _bytes(512 << 20)
    max_json_depth: int = Field(16, ge=5, le=200)
    max_matrix_values: PositiveInt = 100_000_000_000
    max_edges: PositiveInt = 20_000_000
    max_work: PositiveFloat = 1e18
    max_memory_bytes: ByteSize = _bytes(0.8 * total_bytes())
    max_job_seconds: PositiveFloat = 48 * 3600
    max_request_seconds: PositiveFloat = 3600
    max_stall_seconds: PositiveFloat = 120
    max_queue: PositiveInt = 1_000
    max_requests: PositiveInt = 256
    max_storage_bytes: ByteSize = _bytes(1 << 40)
    min_free_bytes: ByteSize = _bytes(128 << 20)
    quick_work: float = Field(3e11, ge=0)
    quick_seconds: PositiveFloat = 10

    @property
    def keys(self) -> dict[str, SecretStr]:
        """Each user's key."""
        return self.api_keys | ({DEFAULT_USER: self.api_key} if self.api_key else {})

    @property
    def limits(self) -> dict[str, float]:
        return {name: value for name, value in self if name.startswith(("max_", "min_"))}

    @field_validator("port", mode="before")
    @classmethod
    def _not_from_kubernetes(cls, port: Any) -> Any:
        """A Service named gpuscreen puts GPUSCREEN_PORT=tcp://ADDRESS:PORT in every pod."""
        return _PORT if str(port).startswith("tcp://") else port

    @field_validator("api_key")
    @classmethod
    def _fits_in_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not _KEY.fullmatch(key.get_secret_value()):
            raise ValueError("use printable ASCII characters, and no spaces")
        return key

    @field_validator("api_keys", mode="before")
    @classmethod
    def _named_keys(cls, given: str | dict[str, str], info: Any) -> dict[str, str]:
        pairs = (
            [item.strip().partition("=")[::2] for item in given.split(",")]
            if isinstance(given, str)
            else list(given.items())
        )
        if not all(_USER_NAME.fullmatch(name) and _KEY.fullmatch(key) for name, key in pairs):
            raise ValueError(
                "write NAME=KEY,NAME=KEY, with names of small letters, digits, - and _, and keys "
                "of printable ASCII"
            )
        lone = info.data.get("api_key")
        every = [*pairs, *([(DEFAULT_USER, lone.get_secret_value())] if lone else [])]
        if any(len(set(part)) < len(every) for part in zip(*every, strict=True)):
            raise ValueError("give each name once, and each a key of its own")
        return dict(pairs)

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _origins(cls, given: str | list[str]) -> list[str]:
        listed = given.split(",") if isinstance(given, str) else given
        origins = [origin.strip().rstrip("/").lower() for origin in listed]
        if not all(re.fullmatch(r"\*|https?://[^/\s]+", origin) for origin in origins):
            raise ValueError("list origins such as https://lab.example, with commas between")
        return origins

    @field_validator("memory_limit")
    @classmethod
    def _is_a_size(cls, size: str | None) -> str | None:
        return size and str(parse_size(size))

    @field_validator("database_url")
    @classmethod
    def _is_postgres(cls, url: SecretStr | None) -> SecretStr | None:
        if url is not None and not url.get_secret_value().startswith("postgres"):
            raise ValueError("give a postgresql:// URL, or leave it unset for SQLite")
        return url


def load_settings(**overrides: Any) -> Settings:
    """The settings, or an InputError that names the variable at fault and never its value."""
    try:
        return Settings(**overrides)
    except ValidationError as error:
        first = error.errors()[0]
        name = PREFIX + str(first["loc"][0]).upper()
        raise InputError(f"{name} cannot be used. {first['msg']}.") from None


def is_loopback(host: str | None) -> bool:
    """Whether a name or an address can only mean this machine. Names are never looked up."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
