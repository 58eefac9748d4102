"""The report on contexts whose pairs have a full confusion matrix."""

from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from streamctx.core.columns.arrays import NO_ROWS, Array, Floats, Ints, get, pieces, totals
from streamctx.core.columns.grouping import numbered, unique_pairs
from streamctx.core.columns.segments import Segments
from streamctx.core.columns.table import Table, column
from streamctx.core.events import Column
from streamctx.inference.alpha import Units
from streamctx.inference.estimates import CARD_DECIMALS, beta_estimates
from streamctx.inference.hierarchy.block import Batch, Block, add_by_context, replace_terms
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.report import Belief, Beliefs
from streamctx.inference.hierarchy.survey import Calibrator
from streamctx.inference.protocols import CommonestResults, Fields, ItemLabels
from streamctx.labeltypes.categorical.classes import Classes
from streamctx.labeltypes.categorical.few_classes import FewClasses
from streamctx.labeltypes.categorical.gold.correction import correct_few_classes
from streamctx.labeltypes.categorical.gold.examples import Examples
from streamctx.labeltypes.categorical.gold.layer import GoldLayer
from streamctx.labeltypes.categorical.leniency import leniency_and_spread
from streamctx.labeltypes.categorical.probabilities import TIE, TINY, entropy, first_of_tied, one_hot
from streamctx.labeltypes.categorical.report import DECIMALS, ClassReport
from streamctx.labeltypes.categorical.soft import Soft
from streamctx.labeltypes.categorical.strays import Stray, Strays, weigh

NOT_YET_SEEN = ""
"""The key of the class beside which a lone class is fitted."""

_RARE = -1  # in place of a label's cell
_LONG_RUN = 10  # labels, all of one class, that are not taken for the opposite of the truth
_NUMBERS_AT_ONCE = 2**18


class _Fitted(Table):
    def __init__(self, float_type: type, classes: int) -> None:
        self.probabilities = column(float_type, classes)  # before any gold; for a context, summed over its items


class FewClassesReport(ClassReport):
    """A belief has the probability of each fitted class. Its top is a class's place, or K for the likeliest stray."""

    def __init__(
        self, block: Block, domains: dict[int, Classes], gold_layer: GoldLayer, calibrator: Calibrator | None = None
    ) -> None:
        assert isinstance(block.model, FewClasses)
        self.model = block.model
        self.classes = block.model.classes
        beliefs = Beliefs(self.classes, self.model.float_type, np.uint8)
        super().__init__(block, domains, gold_layer, beliefs, calibrator, biases=self.classes)
        self._strays = Strays(block)
        self._fitted = block.items.attach(_Fitted(self.model.float_type, self.classes))
        self._fitted_sums = block.contexts.attach(_Fitted(float, self.classes))

    def change_domain(self, context: int, old: Classes) -> Ints:
        """Return all items if a fitted class has a new name, or else those of the rare classes that have."""
        new, graph = self.domains[context], self.block.graph
        if new.names != old.names:
            return get(self.block.items.node, self.block.items_in(self.block.contexts.places.rows(np.array([context]))))
        renamed = {key for key, name in old.rare if new.name_of.get(key, name) != name}
        items = self._strays.nodes if renamed else NO_ROWS
        items = items[graph.items.context[items] == context]
        keys = ({stray.key for stray in self._strays.of_item[item]} for item in items.tolist())
        reached: Ints = items.compress([not renamed.isdisjoint(own) for own in keys])
        return reached

    def encode(self, labels: ItemLabels) -> Encoded:
        """Give each label the cell of its class, and set those of rare classes aside."""
        contexts = self.block.graph.items.context.take(labels.items)
        given = self.read(labels.labels.spread(contexts), labels.said, _cell)
        gold = self.read(contexts[labels.has_gold], labels.gold, _cell)
        no_value = np.zeros((0, len(given)), np.int64)
        encoded = Encoded(
            labels.items, labels.labels, labels.pair, given, no_value, labels.weight, labels.has_gold, gold[None]
        )
        if self.model.sizes.reals:
            encoded = replace(encoded, reals=self._probabilities(labels.labels.spread(contexts), labels.said))
        return self._without_strays(encoded, labels) if (given == _RARE).any() else encoded

    def _probabilities(self, contexts: Ints, said: Column[str | Soft]) -> Floats:
        """Return what labels in these context nodes give to each class: (K, L). A plain one gives nothing."""
        contexts, codes, place = unique_pairs(contexts, said.codes)
        different = np.zeros((len(codes), self.classes), self.model.float_type)
        cells_of = cache(lambda context, names: [_cell_of(self.domains[context], name) for name in names])
        for row, context, code in zip(different, contexts.tolist(), codes.tolist(), strict=True):
            if isinstance(reading := said.values[code], Soft):
                row[:] = np.bincount(cells_of(context, reading.named.spellings), reading.probabilities, self.classes)
        return get(different.T / np.maximum(different.sum(axis=1), TINY), place)

    def _without_strays(self, encoded: Encoded, labels: ItemLabels) -> Encoded:
        graph, is_stray, owner = self.block.graph, encoded.given == _RARE, encoded.labels.owner
        weight = np.ones(len(owner)) if encoded.weight is None else encoded.weight
        for place in np.unique(owner[is_stray]).tolist():
            item, at = int(encoded.items[place]), encoded.labels.places(np.array([place]))
            strays, others = at[is_stray[at]], at[~is_stray[at]]
            domain = self.domains[graph.items.context[item]]
            keys = [domain.key(labels.said.values[code]) for code in labels.said.codes[strays].tolist()]
            votes = totals(weight[others], encoded.given[others], self.classes)
            self._strays.of_item[item] = weigh(keys, weight[strays], votes, by_vote=self.by_vote)
        pair, owner = encoded.pair[~is_stray], owner[~is_stray]
        return replace(
            encoded,
            labels=Segments(np.bincount(owner, minlength=len(encoded.items))),
            pair=pair,
            given=encoded.given[~is_stray],
            value=encoded.value[:, ~is_stray],
            weight=graph.weights(pair, owner, weight[~is_stray] > 0),
            reals=None if encoded.reals is None else encoded.reals[:, ~is_stray],
        )

    def forget(self, items: Ints) -> None:
        """Forget their strays too."""
        super().forget(items)
        self._strays.forget(items)

    def drop(self, items: Ints) -> None:
        """Take items out of the contexts' sums too."""
        super().drop(items)
        self._set_fitted(items, np.zeros((self.classes, len(items))))

    def _set_fitted(self, items: Ints, probabilities: Floats) -> None:
        change = replace_terms(self._fitted.probabilities, items, probabilities)
        add_by_context(self._fitted_sums.probabilities, self.block.items.context.take(items), change)

    def believe(self, batch: Batch) -> Belief:
        """Take the model's probabilities, then apply the gold layer, gold itself and the strays."""
        evidence = self.block.evidence(batch)
        correlation = self.survey.calibration(batch.context).astype(self.model.float_type) if self.survey else 0.0
        probabilities = self.model.probabilities(evidence, correlation)
        self._set_fitted(batch.rows, probabilities.value * (batch.labels.count > 0))
        if self.has_lessons:
            probabilities = correct_few_classes(probabilities, evidence, self.lesson_by_label(batch))
        value = probabilities.value
        if evidence.has_gold.any():
            value = np.where(evidence.has_gold, one_hot(evidence.gold[0], self.classes), value)
        top = np.minimum(first_of_tied(value), self.class_counts(batch.context) - 1)
        votes = self._votes(batch)
        is_unanimous = votes.max(axis=0) == np.maximum(votes.sum(axis=0), 1)
        against_vote = is_unanimous & (votes[top, np.arange(len(top))] == 0)

        for place, strays in self._strays.among(batch.rows):
            against_vote[place] = evidence.has_gold[place] and len(strays) == 1 and not votes[:, place].any()
            if not evidence.has_gold[place]:
                value[:, place] *= 1 - sum(stray.probability for stray in strays)
                if strays[0].probability > value[:, place].max() + TIE:
                    top[place] = self.classes
        self.ungraded.mark(batch.items)
        return Belief(value, top, probabilities.sensitivity, against_vote)

    def _votes(self, batch: Batch) -> Ints:
        """Count items' labels by class, but for predictions: (K, n)."""
        items, weight = len(batch.rows), self.block.weights(batch)
        cells = batch.given * items + batch.labels.owner
        return np.bincount(cells if weight is None else cells[weight > 0], minlength=self.classes * items).reshape(
            -1, items
        )

    def parameters(self) -> dict[str, dict[str, Array]]:
        """Add the probabilities before any gold."""
        columns = super().parameters()
        columns["items"]["fitted"] = self._fitted.probabilities
        return columns

    def recount(self, contexts: Ints, items: Ints) -> None:
        """Sum the probabilities before any gold too."""
        super().recount(contexts, items)
        self._fitted_sums.probabilities[:, contexts] = 0
        fitted = get(self._fitted.probabilities, items).astype(float)
        add_by_context(self._fitted_sums.probabilities, self.block.items.context[items], fitted)

    def _published_strays(self, items: Ints) -> list[tuple[int, list[Stray]]]:
        """Return `Strays.among`, with no probability left to those on gold."""
        return [
            (
                place,
                [stray._replace(probability=0.0) for stray in strays]
                if self.block.items.has_gold[items[place]]
                else strays,
            )
            for place, strays in self._strays.among(items)
        ]

    def confidence(self, items: Ints) -> Floats:
        """See `ClassReport`. A class not yet seen is never the label."""
        belief = self.belief(items)
        has_several = self.class_counts(self.block.items.context.take(items)) > 1
        confidence: Floats = np.where(has_several, belief.max(axis=0), belief[0])
        for place, strays in self._published_strays(items):
            confidence[place] = max(confidence[place], strays[0].probability)
        return confidence

    def _domains_of_items(self, items: Ints) -> list[Classes]:
        contexts, place = numbered(self.block.items.context.take(items))
        return list(map(self.domains_of(contexts).__getitem__, place.tolist()))

    def labels(self, items: Ints) -> list[str]:
        """See `ClassReport`."""
        domains, top = self._domains_of_items(items), self.top(items)
        labels = [domain.names[place] for domain, place in zip(domains, (top % self.classes).tolist(), strict=True)]
        for place, strays in self._strays.among(items):
            if top[place] == self.classes:
                labels[place] = domains[place].name_of[strays[0].key]
        return labels

    def posteriors(self, items: Ints) -> Fields:
        """See `Report`."""
        rows = self.item_rows(items)
        domains, belief, floors = self._domains_of_items(rows), self.belief(rows), self.floors(rows)
        names = [domain.names for domain in domains]
        shown = _rounded(belief, floors)
        # A lone class leaves out the one not yet seen, so its names are one short.
        probabilities = list(map(dict, map(zip, names, zip(*shown.tolist(), strict=True))))
        votes = list(map(dict.copy, map(_named_votes, names, *self._votes(self.block.batch(rows)).tolist())))
        for place, strays in self._published_strays(rows):
            stray_names = [domains[place].name_of[stray.key] for stray in strays]
            with_strays = np.append(belief[:, place], [stray.probability for stray in strays])
            rounded = _rounded(with_strays[:, None], floors[place])[:, 0].tolist()
            probabilities[place] = dict(zip([*names[place], *stray_names], rounded, strict=True))
            votes[place] |= {name: stray.labels for name, stray in zip(stray_names, strays, strict=True)}

        labels = self.labels(rows)
        confidence = list(map(dict.__getitem__, probabilities, labels))
        fields: Fields = {"label": labels, "confidence": confidence, "probabilities": probabilities, "votes": votes}
        is_lone = self.class_counts(self.block.items.context.take(rows)) == 1
        if is_lone.any():
            fields["other"] = [other or None for other in (shown[1] * is_lone).tolist()]
        return self.with_means(fields, domains)

    def gain(self, items: Ints, annotator: int) -> Floats:
        """Return the mutual information between each item's truth and the annotator's answer."""
        rows = self.item_rows(items)
        contexts, place = numbered(self.block.items.context.take(rows))
        confusion = self.model.confusion(self.inputs_of(annotator, contexts))
        confusion /= confusion.sum(axis=1, keepdims=True)
        noise = entropy(confusion.swapaxes(0, 1))
        gains = []
        for at in pieces(np.arange(len(rows)), self.classes**2, _NUMBERS_AT_ONCE):
            belief = self.belief(rows[at])
            belief = belief + (1 - belief.sum(axis=0)) / self.classes  # what strays hold could be any class
            answer = (belief[:, None] * get(confusion, place[at])).sum(axis=0)
            gains.append(entropy(answer) - (belief * get(noise, place[at])).sum(axis=0))
        information: Floats = np.maximum(np.concatenate(gains), 0)
        return information

    def grades_of(self, batch: Batch) -> Floats:
        """Return the beliefs."""
        return get(self.beliefs.value, batch.items)

    def _balance(self, contexts: Ints) -> Floats:
        """Return each class's share. Unlike the fit, it counts the items that only one-class sources labelled."""
        weights, fitted = get(self.block.contexts.item_sums, contexts), get(self._fitted_sums.probabilities, contexts)
        unweighted = np.maximum(1 - weights.sum(axis=0) / np.maximum(fitted.sum(axis=0), 0.5), 0)
        counts = 1 + weights + unweighted * fitted
        balance: Floats = counts / counts.sum(axis=0)
        return balance

    def class_balances(self, contexts: Ints) -> list[dict[str, float]]:
        """See `ClassReport`."""
        balances = self._balance(contexts).round(CARD_DECIMALS).T.tolist()
        names = (domain.names for domain in self.domains_of(contexts))
        return list(map(dict, map(zip, names, balances)))

    def class_numbers(self, domain: Classes) -> dict[str, int]:
        """Number the rare classes after the fitted ones."""
        rare = {name: self.classes + place for place, (_, name) in enumerate(domain.rare)}
        return {name: place for place, name in enumerate(domain.names)} | rare

    def votes(self, contexts: Ints) -> tuple[Units, Ints]:
        """Add the strays."""
        units, given = super().votes(contexts)
        items, of_contexts = self.items_by_context(self.block.contexts.places.rows(contexts))
        numbers_in = cache(lambda context: self.class_numbers(self.domains[context]))
        added = []
        for place, strays in self._strays.among(items):
            context = contexts[at := of_contexts.owner[place]]
            for stray in strays:
                added += [(at, place, numbers_in(context)[self.domains[context].name_of[stray.key]])] * stray.labels
        context, item, number = np.hstack([[units.context, units.item, given], np.array(added, int).reshape(-1, 3).T])
        of_strays = self.block.pairs.size + np.arange(len(added))  # who gave them is not kept, so each counts alone
        return Units(units.contexts, context, item, np.concatenate([units.annotator, of_strays])), number

    def rates(self, contexts: Ints, sampled: Ints) -> Fields:
        """Give the rate of each fitted class."""
        rows = self.block.contexts.places.rows(contexts)
        items, of_contexts = self.items_by_context(rows)
        shares = np.array([self.belief(items), self.without_gold(items)])
        return self.rate_fields(items, of_contexts, [domain.names for domain in self.domains_of(rows)], shares, sampled)

    def without_gold(self, items: Ints) -> Floats:
        """Return the probabilities that items would have with no gold."""
        return get(self._fitted.probabilities, items)

    def _expertise(self, pairs: Ints) -> tuple[Floats, Floats]:
        """Return the Beta parameters of pairs' accuracy on each true class."""
        confusion = self.model.confusion(self.reported_inputs(pairs))
        right = np.einsum("mmn->mn", confusion)
        return right, confusion.sum(axis=1) - right

    def accuracy(self, pairs: Ints) -> Floats:
        """Average the accuracy on each class by the class balance, and match the mean and variance."""
        right, wrong = self._expertise(pairs)
        balance, share = self._balance(self.block.pairs.context[pairs]), right / (right + wrong)
        mean = (balance * share).sum(axis=0)
        variance = (balance**2 * share * (1 - share) / (right + wrong + 1)).sum(axis=0)
        beta: Floats = np.array([mean, 1 - mean]) * (mean * (1 - mean) / variance - 1)
        return beta

    def describe_pairs(self, pairs: Ints) -> Fields:
        """Add `expertise` and, for ratings, `bias` and `noise`."""
        by_pair = zip(*map(beta_estimates, *self._expertise(pairs)), strict=True)
        domains = self.domains_of(self.block.pairs.context[pairs])
        names = (domain.names for domain in domains)
        fields = super().describe_pairs(pairs) | {"expertise": list(map(dict, map(zip, names, by_pair)))}
        if any(domain.is_ordered for domain in domains):
            fields |= leniency_and_spread(self.reported_inputs(pairs).statistics, domains)
        return fields

    def chance(self, counts: Floats, pairs: Ints) -> Floats:
        """Return each class's share of the counts. With none, the classes are alike."""
        counts = counts + 1e-9
        shares: Floats = counts / counts.sum(axis=0)
        return shares

    def leads(self, pairs: Ints) -> Floats:
        """Hold a one-class source's lead at 0 or above."""
        leads, compared = super().leads(pairs), get(self.grades.pairs.agreement[0], pairs)
        has_one_class = (compared.max(axis=0) == compared.sum(axis=0)) & (compared.sum(axis=0) >= _LONG_RUN)
        leads[0, has_one_class] = np.maximum(leads[0, has_one_class], 0)
        return leads

    def commonest_results(self, contexts: Ints) -> CommonestResults:
        """See `Report`."""
        rows = self.block.contexts.places.rows(contexts)
        items, of_contexts = self.items_by_context(rows)
        cells = self.top(items) * len(rows) + of_contexts.owner
        results = np.bincount(cells, minlength=(self.classes + 1) * len(rows)).reshape(-1, len(rows))
        commonest, given = results[: self.classes].argmax(axis=0), get(self.block.contexts.given, rows)
        own = commonest, np.arange(len(rows))
        return CommonestResults(
            label=[
                domain.names[place] for domain, place in zip(self.domains_of(rows), commonest.tolist(), strict=True)
            ],
            item_share=results[own] / np.maximum(of_contexts.count, 1),
            vote_share=given[own] / np.maximum(given.sum(axis=0), 1),
        )

    def biased_classes(self, contexts: Ints) -> Ints:
        """Return those of all classes."""
        different, place = numbered(contexts)
        keys = [key for domain in self.domains_of(different) for key in fitted_keys(domain)]
        return self.gold_layer.numbering.classes(keys).reshape(-1, self.classes).T[:, place]

    def examples(self, items: Ints) -> Examples:
        """Make an option of every class."""
        block, batch = self.block, self.block.batch(items)
        sums = get(self._fitted_sums.probabilities, batch.context)
        return Examples(
            context=block.contexts.node[batch.context].astype(np.int64),
            option_example=np.arange(len(items)).repeat(self.classes),
            option_class=self.biased_classes(batch.context).T.ravel(),
            probability=get(self._fitted.probabilities, items).T.ravel().astype(float),
            usual=(sums / sums.sum(axis=0)).T.ravel(),
            is_gold=(block.items.gold[0, items, None] == np.arange(self.classes)).ravel(),
            label_option=batch.labels.owner * self.classes + batch.given,
            annotator=self.gold_layer.numbering.annotators(block.pairs.node[batch.pair]),
            weight=self.label_weights(batch),
        )


def fitted_keys(domain: Classes) -> tuple[str, ...]:
    """Return the key of each cell."""
    return domain.keys if len(domain.keys) > 1 else (*domain.keys, NOT_YET_SEEN)


def _cell(domain: Classes, key: str) -> int:
    return domain.place_of.get(key, _RARE)


def _cell_of(domain: Classes, spelling: str) -> int:
    return domain.place_of[domain.key(spelling)]


def _rounded(belief: Floats, floor: Floats) -> Floats:
    """Make tied classes equal, and round so that the probabilities still sum to 1."""
    is_tied = belief >= belief.max(axis=0) - TIE
    ties = is_tied.sum(axis=0)
    levelled = np.where(is_tied, (belief * is_tied).sum(axis=0) / ties, belief)
    shown = np.maximum(levelled.round(DECIMALS), floor)
    rounded: Floats = (shown + is_tied * (ties == 1) * (1 - shown.sum(axis=0))).round(DECIMALS)
    return rounded


@lru_cache(maxsize=4096)
def _named_votes(names: tuple[str, ...], *votes: int) -> dict[str, int]:
    return {name: count for name, count in zip(names, votes, strict=False) if count}
