"""The routes about a team: personal tokens, who changed what, and the work that was done."""

import secrets
import time
from http import HTTPStatus
from typing import Annotated

import msgspec
from anyio import to_thread
from starlette.exceptions import HTTPException

from streamctx.core.fields import read_time
from streamctx.core.limits import DEFAULT_TOKEN_LIFE, LONGEST_TOKEN_LIFE, MAX_TOKEN_PATTERNS
from streamctx.core.people import Change, Grant, IssuedToken, Role
from streamctx.core.times import iso_time
from streamctx.engine import work
from streamctx.engine.history import Place
from streamctx.service.http import queries, wire
from streamctx.service.http.callers import MAIN_AUTHOR, name_in
from streamctx.service.http.cluster import Cluster
from streamctx.store.tokens import PREFIX, Token, digest_of

_SECRET_BYTES = 32


class TokenRequest(msgspec.Struct, forbid_unknown_fields=True):
    """Whose a token is to be, and for which patterns of contexts. It `expires` at a time, or after so many seconds."""

    annotator: str | int
    role: Role = "annotator"
    contexts: Annotated[list[str | int], msgspec.Meta(min_length=1, max_length=MAX_TOKEN_PATTERNS)] | None = None
    expires: str | float | None = None


class _Holder(msgspec.Struct):
    annotator: str


class _AnyHolder(msgspec.Struct):
    annotator: str | None = None


class People:
    """Handlers that concern every instance."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._daemon = cluster, cluster.daemon

    async def issue_token(self, body: TokenRequest) -> IssuedToken:
        """Make a personal token. Only its hash is kept, so this is the one time that it is shown."""
        if self._daemon.settings.token is None:
            raise HTTPException(HTTPStatus.BAD_REQUEST, "set a `token` first, without which anyone may do everything")
        if (name := name_in("annotator", body.annotator)) == MAIN_AUTHOR:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"history keeps the name {name!r} for the main token")
        patterns = tuple(name_in("contexts", pattern) for pattern in body.contexts or ["*"])
        end, secret = _end_of(body.expires), PREFIX + secrets.token_urlsafe(_SECRET_BYTES)
        grant = Grant(annotator=name, role=body.role, contexts=patterns, expires=iso_time(end))
        await to_thread.run_sync(self._daemon.store_tokens, [Token(digest_of(secret), name, end, grant)])
        await self._cluster.let_peers_catch_up()
        return IssuedToken(**msgspec.structs.asdict(grant), token=secret)

    async def list_tokens(self, query: _AnyHolder) -> wire.Grants:
        """List what each personal token in force allows."""
        grants = [token.grant for token in self._tokens_of(query.annotator) if token.grant]
        return wire.Grants(sorted(grants, key=lambda grant: (grant.annotator, grant.expires)))

    async def revoke_tokens(self, query: _Holder) -> wire.Revoked:
        """Revoke all of one person's tokens. The answer comes once every instance refuses them."""
        if tokens := self._tokens_of(query.annotator):
            await to_thread.run_sync(self._daemon.store_tokens, [token._replace(grant=None) for token in tokens])
        await self._cluster.await_peers(self._daemon.peers())
        return wire.Revoked(len(tokens))

    def _tokens_of(self, annotator: str | None) -> list[Token]:
        in_force = self._daemon.tokens.in_force(time.time_ns() // 1000)
        return [token for token in in_force if annotator in (None, token.annotator)]

    async def list_history(self, query: queries.History) -> wire.ChangePage:
        """List gold, exclusions and declarations, the newest first, each with its author.

        `annotator` keeps the changes that one person made, and the rulings on them.
        """
        found = await self._cluster.gather(query, tuple[Place, Change])
        page, following = query.page(dict(found).items())  # every instance has the rulings that hold everywhere
        return wire.ChangePage([change for _, change in page], following)

    async def count_work(self, query: queries.WorkIn) -> wire.WorkReport:
        """Count each annotator's labels, skips and tests, from `since` up to but not including `until`."""
        parts = await self._cluster.gather(query, work.WorkDone)
        return wire.WorkReport(work.combined(parts, self._daemon.last_settings))


def _end_of(expires: str | float | None) -> int:
    """Return when a token is to end, in microseconds. A number too small to be a time is of seconds from now."""
    now = time.time_ns() // 1000
    expires = DEFAULT_TOKEN_LIFE if expires is None else expires
    try:
        is_duration = not isinstance(expires, str) and 0 < expires <= LONGEST_TOKEN_LIFE
        end = now + round(float(expires) * 1e6) if is_duration else read_time(expires)
        if not now < end <= now + LONGEST_TOKEN_LIFE * 10**6:
            raise ValueError(f"must be in the future, and within the limit of {LONGEST_TOKEN_LIFE // 86_400} days")
    except ValueError as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"`expires` {error}") from None
    return end
