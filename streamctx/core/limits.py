"""The limits on what is accepted. Every refusal names the one that was passed."""

MAX_MESSAGE_BYTES = 16 * 2**20
"""The size of one Kafka record or HTTP body."""

MAX_MESSAGE_EVENTS = 250_000
"""The elements of one array."""

MAX_SPREAD_EVENTS = 5_000_000
"""The events of one HTTP request, once each list has become a label for every option."""

MAX_MESSAGE_CONTAINERS = 1_000_000
"""The objects and arrays in one message, at any depth. Each takes a byte or two to write and a hundred to hold."""

MAX_NESTING = 64
"""The depth of arrays and objects in one event, unknown fields included."""

MAX_NAME_LENGTH = 4096
"""The characters of a context, item, annotator, id or class name."""

MAX_VECTOR_LENGTH = 8192
"""The numbers of one vector label."""

MAX_TEXT_LENGTH = 10_000
"""The characters of one text label, or of an item's text."""

MAX_MARKS, MAX_MARK_CLASS_BYTES = 3000, 128
"""The marks of one label or posterior, and the size of a mark's class in JSON. A posterior must fit a Kafka record."""

LARGEST_POSITION = 10**12
"""The size of a mark's `start`, `end` or corner."""

MAX_TAGS, MAX_TAG_NAME_LENGTH = 32, 100
"""The tags of one item, and the characters of a tag's name."""

MAX_TAG_VALUES = 1000
"""The values of a tag for which one answer gives rates."""

MAX_TAGGED_ITEMS = 1_000_000
"""The items behind one difference. Rates by tag can have twice as many, divided by the number of classes."""

MAX_DIFFERENCES = 20
"""The differences that one context declares."""

MAX_DECLARATION_LENGTH = 200_000
"""The characters of the settings in one declaration, as JSON."""

MAX_CLASSES = 10_000
"""The classes of one context."""

MAX_MATRIX_CLASSES = 101
"""The classes of a context in which the order of levels, soft labels' probabilities and predictions are modelled."""

MAX_NAMED_CLASSES = 1000
"""The classes that one soft label or prediction names, or the options in one list."""

MAX_NAMED_LENGTH = 65_536
"""The characters of all those names."""

MAX_CONTEXTS = 1_000_000
"""The contexts held by one process."""

MAX_QUOTED_LENGTH = 2000
"""The characters of a refused message that its rejection quotes."""

DEFAULT_LEASE, LONGEST_LEASE = 600, 30 * 86_400
"""The seconds for which an assignment is reserved."""

LONGEST_OWN_LEASE, MAX_OWN_ASSIGNMENTS = 3600, 100
"""The seconds and the items that an annotator's token, or the `label_token`, can reserve."""

DEFAULT_TOKEN_LIFE, LONGEST_TOKEN_LIFE = 30 * 86_400, 366 * 86_400
"""The seconds for which a personal token holds."""

MAX_TOKEN_PATTERNS = 100
"""The patterns of contexts on one personal token."""

MAX_QUALIFYING_GOLD = 1000
"""The tests that a context asks of a newcomer."""

MAX_CHANGES = 100
"""The changes that history lists: of one item's gold, of one context's settings, or of rulings on one annotator."""
