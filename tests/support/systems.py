"""Two systems that answer the same prompts, and three judges who flatter the second."""

import numpy as np

from tests.support.engines import gold, label

CONTRAST = {"by": "system", "a": "v1", "b": "v2", "pair_by": "prompt"}


def tagged(item, context="c", **tags):
    return {"op": "item", "context": context, "item": item, "tags": tags}


class Systems:
    """`truth` has each item's right label. The judges pass a share of each system's failures: its `flattered`."""

    def __init__(self, prompts=300, rates=(0.6, 0.6), flattered=(0, 0.6), context="c", names=("v1", "v2"), **more):
        rng, self.context = np.random.default_rng(more.get("seed", 0)), context
        self.truth, self.messages, self.names = {}, [], names
        for prompt in range(more.get("first", 0), more.get("first", 0) + prompts):
            for system, rate, flattery in zip(names, rates, flattered, strict=True):
                item, passes = f"{system}/{prompt}", rng.random() < rate
                seems_so = passes or rng.random() < flattery
                self.truth[item] = "pass" if passes else "fail"
                self.messages.append(tagged(item, context, system=system, prompt=prompt))
                for judge in ("ann", "bob", "cy"):
                    said = seems_so == (rng.random() < more.get("accuracy", 0.9))
                    self.messages.append(label(item, judge, "pass" if said else "fail", context))

    def answers(self, items):
        """Return the audit of some items, given by name or as they were drawn."""
        names = [getattr(item, "item", item) for item in items]
        return [gold(name, self.truth[name], self.context, sampled=True) for name in names]

    def audit(self, every):
        """Return the audit of every so many prompts."""
        return self.answers(item for item in self.truth if int(item.rpartition("/")[2]) % every == 0)

    def rate(self, system):
        return np.mean([truth == "pass" for item, truth in self.truth.items() if item.startswith(f"{system}/")])

    @property
    def difference(self):
        return self.rate(self.names[1]) - self.rate(self.names[0])
