"""All that `serve` was asked for, including who may use the server, as one value that can be sent to a worker."""

import base64
import hashlib
import hmac
import ipaddress
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from sinai_spans.errors import InputError
from sinai_spans.io.text import read_text
from sinai_spans.models.choice import ModelChoice
from sinai_spans.policy import Policy
from sinai_spans.runtime.threads import core_count

Policies = Mapping[str | None, Policy]  # each community's by its name, and the default under None

KEY_VARIABLE = "SINAI_SPANS_API_KEY"
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
NO_KEY = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY` or `?key=KEY`."
BATCH_PATH = "/batch"


def needs_key(method: str, path: str) -> bool:
    """Google's clients put the key into each call of a batch, so that is where the batch's route looks for it."""
    return path != BATCH_PATH if method == "POST" else path.startswith(("/metrics", "/v1/"))


@dataclass(frozen=True)
class Access:
    """With no `hosts`, any Host header passes. With no `keys`, none is needed."""

    hosts: frozenset[str] = frozenset(LOOPBACK_NAMES)
    keys: Sequence[bytes] = field(default=(), repr=False)  # their digests, which have one length
    origins: Sequence[str] = ()

    def knows_host(self, header: bytes) -> bool:
        return not self.hosts or _host_name(header.decode("latin-1")) in self.hosts

    def admits(self, headers: dict[bytes, bytes], query: bytes) -> bool:
        """Whether a request has a right key. Every pair is compared, so that the time taken gives nothing away."""
        if not self.keys:
            return True
        offered = [_digest(key) for key in _offered_keys(headers, query)]
        return sum(hmac.compare_digest(one, key) for one in offered for key in self.keys) > 0


def choose_access(
    host: str, key_file: Path | None, *, no_key: bool, allowed_hosts: Sequence[str], origins: Sequence[str]
) -> Access:
    """The access that `serve`'s options ask for. Raises `InputError` if it would be open to others by accident."""
    from_file = read_text(key_file).split() if key_file else []
    if key_file and not from_file:
        raise InputError(f"{key_file} holds no key. Put one on each line.")
    keys = os.environ.get(KEY_VARIABLE, "").split() + from_file
    if keys and no_key:
        raise InputError("--no-api-key was given, and so was a key. Leave one of them out.")
    is_local = _is_loopback(host)
    if not (is_local or keys or no_key):
        raise InputError(
            f"Other machines can reach {host or 'every address'}, so it needs an API key. "
            f"Set {KEY_VARIABLE}, use --api-key-file, or go without by --no-api-key."
        )
    hosts = set()
    if is_local or allowed_hosts:
        hosts = {*LOOPBACK_NAMES, host.lower(), *map(_host_name, allowed_hosts)}
    digests = [_digest(key.encode("utf-8", "replace")) for key in keys]
    return Access(frozenset(hosts) - {""}, digests, [origin.rstrip("/") for origin in origins])


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _host_name(header: str) -> str:
    with suppress(ValueError):
        parts = urlsplit("//" + header)
        if parts.netloc == header and "@" not in header and parts.port != 0:
            return (parts.hostname or "").rstrip(".")
    return ""


def _digest(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _offered_keys(headers: dict[bytes, bytes], query: bytes) -> Iterator[bytes]:
    """Google's clients send `key=`, and Label Studio can send only a password."""
    yield from (headers[name] for name in (b"x-api-key", b"x-goog-api-key") if name in headers)
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    with suppress(ValueError):
        yield base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else value.strip()
    yield dict(parse_qsl(query.decode("latin-1"))).get("key", "").encode("utf-8", "replace")


@dataclass(frozen=True)
class ServerOptions:
    model: ModelChoice
    policies: Policies
    access: Access
    max_queue: int  # in each worker
    workers: int
    shutdown_seconds: float

    @property
    def threads(self) -> int:
        """How many batches each worker scores at a time. By default the workers share the cores."""
        return self.model.threads or max(core_count() // self.workers, 1)
