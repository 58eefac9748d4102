"""The options of a multi-select question. Each is a yes/no context, named after the question."""

from collections.abc import Iterable, Iterator

from streamctx.core.values import class_key, spelling

NO, YES = "no", "yes"

_SEPARATOR = "/"


class Options(dict[str, str]):
    """The spelling of each option, by its class key."""

    @classmethod
    def of(cls, names: Iterable[str]) -> "Options":
        """Collect options."""
        options = cls()
        options.add(names)
        return options

    def add(self, names: Iterable[str]) -> None:
        """Add options. Of several spellings the least is kept, so that their order does not matter."""
        for name in filter(None, map(spelling, names)):
            self[class_key(name)] = min(name, self.get(class_key(name), name))


def option_context(question: str, option: str) -> str:
    """Name the context of an option."""
    return f"{question}{_SEPARATOR}{option}"


def as_option(context: str) -> Iterator[tuple[str, str]]:
    """Yield each question and option that would give a context's name.

    >>> list(as_option("project/topics/sport"))
    [('project/topics', 'sport'), ('project', 'topics/sport')]
    """
    end = len(context)
    while (end := context.rfind(_SEPARATOR, 0, end)) > 0:
        yield context[:end], context[end + 1 :]


def is_yes_or_no(context: str, answers: Iterable[object]) -> bool:
    """Tell whether a context is named and answered as an option is, whether or not its question is declared."""
    return _SEPARATOR in context and all(answer in (NO, YES) for answer in answers)
