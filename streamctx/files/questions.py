"""Track, across the files of one command, which questions are multi-select and what their options are."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from streamctx.config.model import ModelSettings
from streamctx.core.label_types import LabelType
from streamctx.core.options import Options, option_context
from streamctx.files.cells.values import is_free_text


@dataclass
class Question:
    """A question whose answers are choices among options."""

    multiple: bool = False
    options: Options = field(default_factory=Options)


@dataclass
class Questions:
    """The questions, by context."""

    settings: ModelSettings
    types: dict[str, LabelType] = field(default_factory=dict)  # that an export makes certain, and is to declare
    n_anonymous: Counter[str] = field(default_factory=Counter)  # the votes that name nobody, by what they are on
    _questions: defaultdict[str, Question] = field(default_factory=lambda: defaultdict(Question))
    _texts: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def __getitem__(self, context: str) -> Question:
        """Return a context's question, adding it if it is new."""
        return self._questions[context]

    def is_multiple(self, context: str) -> bool:
        """Tell whether a question is multi-select, by the answers so far or by the settings."""
        known = context in self._questions
        return known and (self._questions[context].multiple or bool(self.settings.for_context(context).options))

    def multiple(self) -> list[str]:
        """Return the multi-select questions."""
        return list(filter(self.is_multiple, self._questions))

    def option_contexts(self, context: str) -> dict[str, str]:
        """Return the context of each option of a multi-select question, by the option's class key."""
        declared = self.settings.for_context(context).option_names
        options = self._questions[context].options | declared
        return {key: option_context(context, name) for key, name in sorted(options.items())}

    def count_text(self, context: str, answer: str) -> None:
        """Count an answer that may be free text."""
        self._texts[context][answer] += 1

    def free_text(self) -> set[str]:
        """Return the undeclared contexts whose answers look like free text."""
        return {context for context, counts in self._texts.items() if self.undeclared(context) and is_free_text(counts)}

    def undeclared(self, context: str) -> bool:
        """Tell whether the settings give a context no type, classes or options."""
        declared = self.settings.for_context(context)
        return not (declared.type or declared.classes or declared.options)
