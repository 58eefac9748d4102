"""The bearer tokens of OAUTHBEARER and of MSK's IAM, for either client."""

import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamctx.backends.errors import StartupError, UnavailableError
from streamctx.backends.kafka.protocols import CONNECT_SECONDS
from streamctx.config.service import Settings

_UNSTATED_LIFE_SECONDS = 60.0
_REUSED_SHARE = 0.5  # of a token's life, so that a login never gets one that is about to expire
_REFUSALS = (400, 401, 403)


class Token(NamedTuple):
    """A secret, and the Unix time at which it ends."""

    text: str
    expires: float


class Tokens:
    """A thread-safe cache of a token, which is renewed when half its life is over."""

    def __init__(self, fetch: Callable[[], Token]) -> None:
        self._fetch = fetch
        self._lock = threading.Lock()
        self._token, self._renew_at = Token("", 0), 0.0

    def current(self) -> Token:
        """Return a token. While no new one can be had, the last is used for as long as it lasts."""
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    self._token = self._fetch()
                except UnavailableError:
                    if time.time() >= self._token.expires:
                        raise
                self._renew_at = now + _REUSED_SHARE * (self._token.expires - now)
            return self._token


def tokens_of(settings: Settings) -> Tokens | None:
    """Return the source of tokens, if the mechanism needs any."""
    if settings.sasl_aws_region:
        return Tokens(partial(_signed_for_msk, settings.sasl_aws_region))
    if settings.sasl_oauth_token_file:
        return Tokens(partial(_from_file, Path(settings.sasl_oauth_token_file)))
    if settings.sasl_oauth_token_url:
        return Tokens(partial(_from_endpoint, settings))
    return None


def _from_file(path: Path) -> Token:
    try:
        text = path.read_text("ascii", errors="replace").strip()
    except OSError as error:
        raise StartupError(f"cannot read `sasl_oauth_token_file` {path}: {error.strerror}") from None
    if not text:  # as while it is being replaced
        raise UnavailableError(f"`sasl_oauth_token_file` {path} is empty")
    return Token(text, time.time() + _UNSTATED_LIFE_SECONDS)


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = _UNSTATED_LIFE_SECONDS


def _from_endpoint(settings: Settings) -> Token:
    """Ask with the client credentials grant: RFC 6749, section 4.4."""
    import httpx  # slow, and only this mechanism needs it

    url, asked_at = str(settings.sasl_oauth_token_url), time.time()
    failed = settings.hide_secrets(f"cannot get a token from {url}")
    form = {"grant_type": "client_credentials"}
    if settings.sasl_oauth_scope:
        form["scope"] = settings.sasl_oauth_scope
    client = str(settings.sasl_username), str(settings.sasl_password)
    try:
        answer = httpx.post(url, data=form, auth=client, timeout=CONNECT_SECONDS)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise UnavailableError(f"{failed}: {settings.hide_secrets(str(error))}") from None
    if answer.status_code in _REFUSALS:
        raise StartupError(f"{failed}: it answers {answer.status_code}: {settings.hide_secrets(answer.text)[:200]!r}")
    try:
        grant = msgspec.json.decode(answer.content, type=_Grant, strict=False)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise UnavailableError(f"{failed}: it answers {answer.status_code}, with no `access_token`") from None
    return Token(grant.access_token, asked_at + grant.expires_in)


def _signed_for_msk(region: str) -> Token:
    """Sign with the credentials that AWS's own library finds. MSK takes the result as an OAUTHBEARER token."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
    except ImportError:
        raise StartupError("AWS_MSK_IAM needs streamctx's `msk` extra") from None
    try:
        if Session().get_credentials() is None:
            raise UnavailableError("AWS_MSK_IAM finds no AWS credentials")
        text, expires_ms = MSKAuthTokenProvider.generate_auth_token(region)
    except (BotoCoreError, ClientError, ValueError) as error:
        raise UnavailableError(f"cannot sign a token for AWS_MSK_IAM: {error}") from None
    return Token(text, expires_ms / 1000)
