"""Aggregate labels inside a Python program, with no daemon.

python examples/embedded.py
"""

from streamctx import Aggregator

PHOTOS = ["cat", "dog", "dog", "cat", "dog", "cat", "cat", "dog", "cat", "dog", "dog", "cat"]


def main() -> None:
    crowd = Aggregator(classes=["cat", "dog"])

    def show(when: str) -> None:
        if posterior := crowd.posterior("blurry"):
            print(
                f"{when}: {posterior.label} ({posterior.confidence:.0%}), {posterior.status}, votes {posterior.votes}"
            )

    # Ann and Bob look at each photo. Cleo answers "cat" every time.
    for number, animal in enumerate(PHOTOS):
        for annotator, label in (("ann", animal), ("bob", animal), ("cleo", "cat")):
            crowd.update(f"photo-{number}", annotator, label)

    crowd.update("blurry", "ann", "dog")
    crowd.update("blurry", "cleo", "cat")
    show("Ann against Cleo")

    crowd.update("blurry", "ann", "cat")
    show("Ann corrects herself")

    crowd.retract("blurry", "cleo")
    show("Cleo's label is taken back")

    for card in crowd.annotators():
        print(f"{card.annotator}: trust {card.trust:.2f} after {card.n_labels} labels")


if __name__ == "__main__":
    main()
