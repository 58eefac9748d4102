"""The 64-bit keys under which ids and their scopes are stored. Stored journals depend on these hashes."""

import re
from hashlib import blake2b

EVERYWHERE = 0
"""The scope of a retraction that names only an id, and of all ids in formats 1 and 2. It overlaps every other."""

_SPELLED_KEY = re.compile("streamctx:([0-9a-f]{16})")


def id_key(event_id: str) -> int:
    """Return the key of an `id`, or 0 for none."""
    if not event_id:
        return 0
    spelled = _SPELLED_KEY.fullmatch(event_id)
    digest = bytes.fromhex(spelled[1]) if spelled else blake2b(event_id.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True) or 1


def spelled_key(key: int) -> str:
    """Return an `id` or an `id_scope` that stands for one of which only the key is kept.

    >>> id_key(spelled_key(id_key("a-81"))) == id_key("a-81")
    True
    """
    return f"streamctx:{key.to_bytes(8, 'little', signed=True).hex()}"


def scope_of_context(context: str) -> str:
    """Return the `id_scope` that a context's ids have unless they name another. It is blank for no context."""
    return context and f"context {context}"


def scope_key(id_scope: str) -> int:
    """Return the key of an `id_scope`; `EVERYWHERE` for a blank one.

    >>> scope_key(""), scope_key(spelled_key(EVERYWHERE))
    (0, 0)
    """
    return EVERYWHERE if id_scope == spelled_key(EVERYWHERE) else id_key(id_scope)
