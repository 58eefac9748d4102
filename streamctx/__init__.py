"""Live, trustworthy answers from a stream of crowd labels.

The names in `__all__` are the public Python interface. They load on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from streamctx.core.version import __version__ as __version__

if TYPE_CHECKING:
    from streamctx.api.aggregator import Aggregator
    from streamctx.api.client import Client, DaemonError, Receipt, Subscription
    from streamctx.api.estimator import Estimator
    from streamctx.api.frames import fit_predict, fit_predict_proba
    from streamctx.core.label_issues import LabelIssue
    from streamctx.core.messages import (
        AnnotatorCard,
        AuditItem,
        ContextCard,
        Difference,
        Label,
        Posterior,
        Rejection,
        Suggestion,
        Tombstone,
    )

__all__ = [
    "Aggregator",
    "AnnotatorCard",
    "AuditItem",
    "Client",
    "ContextCard",
    "DaemonError",
    "Difference",
    "Estimator",
    "Label",
    "LabelIssue",
    "Posterior",
    "Receipt",
    "Rejection",
    "Subscription",
    "Suggestion",
    "Tombstone",
    "fit_predict",
    "fit_predict_proba",
]

_MODULES = {
    "Aggregator": "api.aggregator",
    "Estimator": "api.estimator",
    "LabelIssue": "core.label_issues",
    **dict.fromkeys(("Client", "DaemonError", "Receipt", "Subscription"), "api.client"),
    **dict.fromkeys(("fit_predict", "fit_predict_proba"), "api.frames"),
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'core.messages')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
