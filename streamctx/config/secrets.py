"""Telling secrets from other settings, and taking them out of text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote

HIDDEN = "***"

_SECRET_NAME = re.compile(
    r"password|passphrase|secret|jaas|authorization|cookie|user\.info|api[._-]?key|"
    r"(token|key[._]pem|oauthbearer\.config|assertion)$",
    re.IGNORECASE,
)
_USER_INFO = re.compile(r"://((?:(?!://)\S)*)@")
_QUERY = re.compile(r"://[^?\s]*\?(\S+)")


def is_secret_name(name: str) -> bool:
    """Tell whether a client's property, or a header, holds a secret.

    >>> [is_secret_name(name) for name in ("ssl.key.password", "bearer.auth.token", "linger.ms")]
    [True, True, False]
    """
    return _SECRET_NAME.search(name) is not None


def secrets_in(name: str, value: object) -> Iterator[str]:
    """Yield the secrets in a setting or a property: all of it, or the password and query of each URL.

    >>> list(secrets_in("proxy", "http://me:s%21@proxy"))
    ['s%21', 's!']
    """
    if isinstance(value, Mapping):
        for inner_name, inner in value.items():
            yield from secrets_in(inner_name, inner)
    elif value and is_secret_name(name):
        yield str(value)
    elif isinstance(value, str):
        for user_info in _USER_INFO.findall(value):
            password = user_info.partition(":")[2] or user_info
            yield from (password, unquote(password))
        yield from _QUERY.findall(value)


def hide(text: str, secrets: Iterable[str]) -> str:
    """Replace every secret in a text, as it is or as Python would quote it."""
    quoted = ((secret, repr(secret)[1:-1], repr(secret.encode(errors="replace"))[2:-1]) for secret in secrets if secret)
    for form in sorted({form for forms in quoted for form in forms}, key=len, reverse=True):
        text = text.replace(form, HIDDEN)
    return text
