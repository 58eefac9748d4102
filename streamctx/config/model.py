"""The settings that decide what the engine concludes."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self, TypeAlias

import msgspec
from msgspec import Meta

from streamctx.config.differences import Contrast
from streamctx.config.frozen_map import FrozenMap
from streamctx.core import values
from streamctx.core.label_types import DEFAULT_TYPE, LABEL_TYPES, LabelType, Traits
from streamctx.core.limits import MAX_DIFFERENCES, MAX_QUALIFYING_GOLD
from streamctx.core.options import Options, as_option, option_context
from streamctx.core.values import Value

ModelName: TypeAlias = Literal["robust", "paper", "vote"]
Repeats: TypeAlias = Literal["last", "first", "all"]

_TYPES_WITH_CLASSES = {name for name, traits in LABEL_TYPES.items() if traits.has_classes} - {DEFAULT_TYPE}
_ABOUT_ANSWERS = ("type", "classes", "dimensions", "options")
"""The settings that an option does not take from its question."""


def about(description: str) -> Meta:
    """Annotate a setting with the text of its help."""
    return Meta(description=description)


class ContextSettings(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, dict=True):
    """What is declared about a context, at the top level or under a pattern in `contexts`."""

    type: Annotated[LabelType | None, about(f"The kind of label. Undeclared, it is {DEFAULT_TYPE}.")] = None
    classes: Annotated[
        Sequence[str | int | float] | None,
        about("The classes, or levels in order. Undeclared, they grow as they appear."),
    ] = None
    dimensions: Annotated[
        int | None, about("The length of a vector label. Undeclared, it is the commonest length.")
    ] = None
    options: Annotated[
        Sequence[str] | None, about("The options of a multi-select question; each becomes a yes/no context.")
    ] = None
    min_annotators: Annotated[int | None, about("Fewest annotators before an item can settle; 2 if unset.")] = None
    max_annotators: Annotated[
        int | None, about("An item still unsettled with this many annotators is escalated; 20 if unset.")
    ] = None
    confidence: Annotated[float | None, about("The confidence at which an item settles; 0.84 if unset.")] = None
    class_confidence: Annotated[
        dict[str, float] | None, about("Confidence needed for particular classes, in place of `confidence`.")
    ] = None
    stddev: Annotated[
        float | None, about("The standard deviation at which a real value or a score settles; never if unset.")
    ] = None
    final: Annotated[bool | None, about("Whether a settled item moves only on its own new labels or gold.")] = None
    repeats: Annotated[
        Repeats | None,
        about("Which of an annotator's labels of one item count; if unset, the last, and all a file's untimed rows."),
    ] = None
    gold_share: Annotated[
        float | None, about("The share of an annotator's assignments that are gold items, as tests; 0 if unset.")
    ] = None
    qualifying_gold: Annotated[
        int | None, about("The tests that a newcomer is assigned before any real work; 0 if unset.")
    ] = None
    min_gold_accuracy: Annotated[
        float | None, about("An annotator who is clearly below this accuracy on gold is assigned no more work.")
    ] = None
    differences: Annotated[
        dict[str, Contrast] | None, about("Differences between two values of a tag, by name, for the metrics to show.")
    ] = None

    def __post_init__(self) -> None:
        """Refuse settings that cannot be met or that contradict each other."""
        if self.classes is not None:
            if not self.has_classes:
                raise ValueError(f"`classes` cannot be declared with type {self.type}")
            if len(self.class_names) < 2 or "" in self.class_names:
                raise ValueError("`classes` needs at least two different names, none of them blank")
        for name in ("dimensions", "min_annotators", "max_annotators", "stddev"):
            if (number := getattr(self, name)) is not None and not number > 0:
                raise ValueError(f"`{name}` must be above 0, not {number}")
            if isinstance(number, int) and number >= 2**63:
                raise ValueError(f"`{name}` must be below 2^63")
        if self.min_annotators and self.max_annotators and self.min_annotators > self.max_annotators:
            raise ValueError("`min_annotators` is larger than `max_annotators`")
        for level in (self.confidence, *(self.class_confidence or {}).values()):
            if level is not None and not 0 < level <= 1:
                raise ValueError(f"a confidence must be above 0 and at most 1, not {level}")
        for name, most in (("gold_share", 1), ("min_gold_accuracy", 1), ("qualifying_gold", MAX_QUALIFYING_GOLD)):
            if (number := getattr(self, name)) is not None and not 0 <= number <= most:
                raise ValueError(f"`{name}` must be from 0 to {most}, not {number}")
        if len(self.differences or ()) > MAX_DIFFERENCES:
            raise ValueError(f"there are more `differences` than the limit of {MAX_DIFFERENCES}")

    def set_fields(self) -> dict[str, Any]:
        """Return the context settings that are not `None`, by name."""
        fields = ((name, getattr(self, name)) for name in ContextSettings.__struct_fields__)
        return {name: value for name, value in fields if value is not None}

    def given(self) -> dict[str, Any]:
        """Return the same as plain values, for messages."""
        given = self.set_fields()
        return given if self.differences is None else given | {"differences": msgspec.to_builtins(self.differences)}

    def for_fit(self) -> dict[str, Any]:
        """Return the settings that shape a fit. The others affect only statuses, assignments or input."""
        given = self.given()
        return {name: given[name] for name in ("type", "dimensions") if name in given} | {"classes": self.class_names}

    @property
    def label_type(self) -> LabelType:
        """The type of the labels, whether or not it is declared."""
        return self.type or DEFAULT_TYPE

    @property
    def traits(self) -> Traits:
        """The traits of the label type."""
        return LABEL_TYPES[self.label_type]

    @property
    def has_classes(self) -> bool:
        """Whether labels name classes."""
        return self.traits.has_classes

    @property
    def has_sides(self) -> bool:
        """Whether a label is about two items, `left` and `right`."""
        return self.traits.has_sides

    @property
    def is_free_text(self) -> bool:
        """Whether labels are free text."""
        return self.traits.is_free_text

    @property
    def has_open_classes(self) -> bool:
        """Whether labels name classes that are not declared, so that any label may add one."""
        return self.has_classes and not self.class_names

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        """The declared classes as they are published; empty when undeclared."""
        return tuple(dict.fromkeys(map(values.spelling, self.classes or ())))

    @cached_property
    def option_names(self) -> Options:
        """The options as they are spelled in their contexts' names; empty unless this is a multi-select question."""
        return Options.of(self.options or () if self.has_classes else ())

    @cached_property
    def _declared(self) -> dict[str, str]:
        """Declared class by exact spelling, and by class key where only one class has that key."""
        alike: dict[str, list[str]] = {}
        for name in self.class_names:
            alike.setdefault(values.class_key(name), []).append(name)
        by_key = {key: names[0] for key, names in alike.items() if len(names) == 1}
        return by_key | {name: name for name in self.class_names}

    def confidence_of(self, name: str) -> float | None:
        """Return the confidence that `class_confidence` asks of a class, however it is spelled there."""
        levels = {values.spelling(spelled): level for spelled, level in (self.class_confidence or {}).items()}
        alike = {
            values.class_key(spelled): level for spelled, level in levels.items() if spelled not in self.class_names
        }
        return levels.get(name, alike.get(values.class_key(name)))

    def is_declared_spelling(self, label: Value) -> bool:
        """Tell whether a label spells a declared class, which is then an answer even if it is `null` or `nan`."""
        return label in self._declared

    def declared_class(self, name: str) -> str | None:
        """Return the declared class that a spelling means, if it can mean only one."""
        if name in self._declared:
            return self._declared[name]
        key = values.class_key(name)
        is_ambiguous = sum(values.class_key(declared) == key for declared in self.class_names) > 1
        return None if is_ambiguous else self._declared.get(key)


class ModelSettings(ContextSettings, kw_only=True):
    """Everything that the engine needs. Its own context fields apply to every context."""

    model: Annotated[ModelName, about("The model: robust, paper or vote.")] = "robust"
    tolerance: Annotated[
        float, about("Converged means that one more full sweep would move no probability by more than this.")
    ] = 1e-3
    share_trust: Annotated[bool, about("Whether what an annotator did in one context counts in the others.")] = True
    groups: Annotated[
        dict[str, Sequence[str]],
        about("Annotators that count as one source: for each group, their names or patterns (`*`, `?`)."),
    ] = {}
    publish_threshold: Annotated[float, about("How far a probability must move before an item is published again.")] = (
        0.02
    )
    contexts: Annotated[
        dict[str, ContextSettings], about("Settings by context name or pattern (`*`, `?`); the longest match wins.")
    ] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1e-12 <= self.tolerance < 1:
            raise ValueError(f"`tolerance` must be at least 1e-12 and below 1, not {self.tolerance}")
        if not 0 < self.publish_threshold < 1:
            raise ValueError(f"`publish_threshold` must be between 0 and 1, not {self.publish_threshold}")
        for pattern in self.contexts:
            self.for_context(pattern)
        for group, patterns in self.groups.items():
            if isinstance(patterns, str) or not patterns or not all(isinstance(p, str) and p for p in patterns):
                raise ValueError(f'group {group!r} needs a list of annotators or patterns, such as ["gpt4-*"]')
            if shared := [pattern for pattern in patterns if self._group_of_pattern[pattern] != group]:
                other = self._group_of_pattern[shared[0]]
                raise ValueError(f"{shared[0]!r} is in two groups, {group!r} and {other!r}")

    @cached_property
    def declared(self) -> FrozenMap[bytes]:
        """The settings that were declared for contexts while running, as JSON, by exact name. They beat all others."""
        return FrozenMap({})

    @cached_property
    def closed(self) -> FrozenMap[int]:
        """The contexts that take no labels, each with a number that is new whenever it is closed."""
        return FrozenMap({})

    def with_declared(self, declared: Mapping[str, bytes], closed: Mapping[str, int]) -> Self:
        """Return a copy of the settings that has these declarations and no others."""
        return self._copy(declared=FrozenMap(declared), closed=FrozenMap(closed))

    def with_declaration(self, context: str, declared: bytes | None, closing: int | None) -> Self:
        """Return a copy in which one context has these entries in `declared` and `closed`. It reads no others."""
        features = self._features.copy()
        features.subtract(_features_of(_declaration(self.declared.get(context) or b"{}")))
        features.update(_features_of(_declaration(declared or b"{}")))
        return self._copy(
            declared=self.declared.with_entry(context, declared),
            closed=self.closed.with_entry(context, closing),
            _features=features,
        )

    def _copy(self, **cached: object) -> Self:
        """Return a copy with some cached properties set. It shares the caches that hold under any declarations."""
        settings = copy.copy(self)
        vars(settings).update(cached, _merged=self._merged, _group_of_pattern=self._group_of_pattern)
        return settings

    @cached_property
    def layers(self) -> tuple[ContextSettings, ...]:
        """The sources from which contexts' settings are merged: the top level, the patterns and the declarations."""
        return self, *self.contexts.values(), *map(_declaration, set(self.declared.values()))

    @property
    def varies_by_context(self) -> bool:
        """Whether contexts can differ in their settings."""
        return bool(self.contexts or self.declared)

    @cached_property
    def _features(self) -> Counter[str]:
        """How many patterns and declarations, the top level included, have each of `_features_of`."""
        sources = self, *self.contexts.values(), *map(_declaration, self.declared.values())
        return Counter(feature for settings in sources for feature in _features_of(settings))

    @property
    def may_have_sides(self) -> bool:
        """Whether any context can have labels about two items."""
        return self._features["sides"] > 0

    @property
    def may_have_options(self) -> bool:
        """Whether any context can be a question with options."""
        return self._features["options"] > 0

    @property
    def may_be_text(self) -> bool:
        """Whether any context can have labels of free text."""
        return self._features["text"] > 0

    @property
    def may_have_marks(self) -> bool:
        """Whether any context can have labels that are lists of marks."""
        return self._features["marks"] > 0

    @property
    def may_have_differences(self) -> bool:
        """Whether any context can declare a difference."""
        return self._features["differences"] > 0

    def may_have_repeats(self, repeats: str) -> bool:
        """Tell whether any context can have this value for `repeats`."""
        return self._features[f"repeats={repeats}"] > 0

    @cached_property
    def _group_of_pattern(self) -> dict[str, str]:
        return {pattern: group for group, patterns in self.groups.items() for pattern in patterns}

    def group_of(self, annotator: str) -> str | None:
        """Return the group whose pattern matches an annotator most specifically, if any does.

        >>> ModelSettings(groups={"gpt": ["gpt4-*"], "tuned": ["gpt4-ours"]}).group_of("gpt4-ours")
        'tuned'
        """
        patterns = _matching(self._group_of_pattern, annotator)
        return self._group_of_pattern[patterns[-1]] if patterns else None

    @cached_property
    def _merged(self) -> dict[object, ContextSettings]:
        return {}

    def for_context(self, context: str) -> ContextSettings:
        """Return a context's settings. Each field comes from its declaration, or the most specific pattern with it.

        An option starts from its question's rules. Contexts whose settings have the same sources share one object.
        """
        return self._merged_settings(self.question_of(context), context)

    def _merged_settings(self, question: str | None, context: str) -> ContextSettings:
        key = self._sources(context), question and self._sources(question)
        if key not in self._merged:
            settings = _merge(self._undeclared_layers(context, question))
            if (declared := self.declared.get(context)) is not None:
                try:
                    settings = _merge([settings, _declaration(declared)])
                except ValueError:  # the file, or its question, has since been changed to contradict it
                    settings = _declaration(declared)
            self._merged[key] = msgspec.structs.replace(settings, options=None) if question else settings
        return self._merged[key]

    def _sources(self, context: str) -> tuple[tuple[str, ...], bytes | None]:
        return _matching(self.contexts, context), self.declared.get(context)

    def _undeclared_layers(self, context: str, question: str | None) -> list[ContextSettings]:
        patterns = _matching(self.contexts, context)
        if question is None:
            return [self, *map(self.contexts.__getitem__, patterns)]
        rules = msgspec.structs.replace(self._merged_settings(None, question), **dict.fromkeys(_ABOUT_ANSWERS))
        of_question = _matching(self.contexts, question)
        return [rules, *(self.contexts[pattern] for pattern in patterns if pattern not in of_question)]

    def check_declaration(self, context: str, declaration: ContextSettings) -> None:
        """Raise `ValueError` if a declaration contradicts the other settings of its context."""
        _merge([*self._undeclared_layers(context, self.question_of(context)), declaration])

    def question_of(self, context: str) -> str | None:
        """Return the question of which a context is a declared option, if it is one."""
        for question, option in as_option(context):
            if self._merged_settings(None, question).option_names.get(values.class_key(option)) == option:
                return question
        return None

    def is_within(self, patterns: Sequence[str] | None, context: str) -> bool:
        """Tell whether a context, or its question, matches any of some patterns. With `None`, all do."""
        if patterns is None or _matching(patterns, context):
            return True
        return (question := self.question_of(context)) is not None and bool(_matching(patterns, question))

    def with_options(self, context: str) -> list[str]:
        """Return a context and, if it is a question with options, the context of each."""
        options = self.for_context(context).option_names.values()
        return [context, *(option_context(context, option) for option in options)]

    def closing_of(self, context: str) -> int | None:
        """Return the number in `closed` of a context, or else of its question; `None` if both are open."""
        if context in self.closed or not self.closed:
            return self.closed.get(context)
        return self.closed.get(self.question_of(context) or context)

    def is_closed(self, context: str) -> bool:
        """Tell whether a context, or its question, is closed."""
        return self.closing_of(context) is not None


@lru_cache(maxsize=4096)
def _declaration(text: bytes) -> ContextSettings:
    return msgspec.json.decode(text, type=ContextSettings)


def _features_of(settings: ContextSettings) -> list[str]:
    """Return what some settings ask for that input need not be checked for, while no context asks for it."""
    has = {"sides": settings.has_sides, "options": settings.options, "text": settings.is_free_text}
    has["marks"] = settings.traits.has_marks
    has["differences"] = bool(settings.differences)
    has[f"repeats={settings.repeats}"] = settings.repeats is not None
    return [feature for feature in has if has[feature]]


def _merge(layers: Sequence[ContextSettings]) -> ContextSettings:
    """Take each field from the last layer that sets it."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if not layer.has_classes:
            merged["classes"] = None
        elif layer.classes is not None and merged.get("type") not in _TYPES_WITH_CLASSES:
            merged["type"] = None
        merged |= layer.set_fields()
    return ContextSettings(**merged)


def _matching(patterns: Iterable[str], name: str) -> tuple[str, ...]:
    """Return the patterns that match a name, the most specific last."""
    matching = [p for p in patterns if p == name or fnmatchcase(name, p.replace("[", "[[]"))]
    return tuple(sorted(matching, key=lambda p: (p == name, len(p), p)))
