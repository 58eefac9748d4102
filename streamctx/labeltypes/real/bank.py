"""The bank of real-valued contexts, and the report on those of one length."""

import numpy as np

from streamctx.core.columns.arrays import Bools, Floats, Ints, get
from streamctx.core.columns.grouping import numbered
from streamctx.core.columns.segments import Segments
from streamctx.core.events import Column
from streamctx.inference.alpha import INTERVAL_ROWS, Units, interval, interval_terms
from streamctx.inference.estimates import CARD_DECIMALS
from streamctx.inference.hierarchy.bank import HierarchyBank
from streamctx.inference.hierarchy.block import Batch, Block
from streamctx.inference.hierarchy.leave_one_out import evidence_of_pairs_without_gold
from streamctx.inference.hierarchy.membership import Encoded
from streamctx.inference.hierarchy.model import Evidence, Model, PairInputs
from streamctx.inference.hierarchy.report import BlockReport, ItemSummaries, ItemSummary
from streamctx.inference.protocols import Fields, ItemLabels, Outcomes, Scale
from streamctx.labeltypes.real import histogram
from streamctx.labeltypes.real.codec import Length
from streamctx.labeltypes.real.constants import REAL
from streamctx.labeltypes.real.items import infer
from streamctx.labeltypes.real.model import RealValues
from streamctx.labeltypes.real.parts import Challenge, Expertise, Frame
from streamctx.labeltypes.real.temperature import CALIBRATOR

_DENSITY_AT_MODE = 0.4  # of a standard Gaussian: turns a move in standard deviations into one in probability
_ONE_SIGMA = [16, 84]  # percentiles
_TINY = 1e-150


class RealReport(BlockReport[Length]):
    """An item's summary is its estimates, then their standard deviations."""

    model: RealValues
    calibrator = CALIBRATOR

    def __init__(self, block: Block, domains: dict[int, Length]) -> None:
        self.dimensions = block.model.sizes.value
        super().__init__(block, domains, ItemSummaries(2 * self.dimensions, float, np.uint8))
        self._cold_alpha = self.new_cold_sums("cold alpha", rows=INTERVAL_ROWS + self.dimensions)
        self._cold_estimates = self.new_cold_sums("cold estimates", rows=histogram.ROWS, key_parts=histogram.KEY_PARTS)

    def encode(self, labels: ItemLabels) -> Encoded:
        return Encoded.in_one_cell(labels, self._numbers(labels.readings), self._numbers(labels.gold))

    def _numbers(self, readings: Column[tuple[float, ...]]) -> Floats:
        codes, place = numbered(readings.codes)
        different = np.array(list(map(readings.values.__getitem__, codes.tolist())), float)
        return get(different.reshape(-1, self.dimensions).T, place)

    def _estimates(self, evidence: Evidence) -> tuple[Floats, Floats]:
        return _plain_mean(evidence) if self.is_vote else infer(evidence)[:2]

    def summarise(self, batch: Batch) -> ItemSummary:
        """Return the estimates, with their standard deviations recalibrated on gold."""
        estimate, stddev = self._estimates(self.block.evidence(batch))
        if self.calibration:
            stddev *= np.exp(self.calibration.of(batch.context))
        return ItemSummary(np.concatenate([estimate, stddev]), sensitivity=REAL.sensitivity)

    def distance(self, old: Floats, new: Floats) -> Floats:
        """Measure a change in standard deviations, and turn that into probability."""
        change = np.abs(new - old).reshape(2, self.dimensions, -1) / np.maximum(new[self.dimensions :], _TINY)
        distance: Floats = _DENSITY_AT_MODE * change.max(axis=(0, 1))
        return distance

    def _stddev(self, items: Ints) -> Floats:
        return get(self.summaries.value[self.dimensions :], items)

    def _published(self, values: Floats, contexts: Ints) -> list[float | list[float]]:
        return list(map(Length.published, self.domains_of(contexts), values.T.tolist()))

    def posteriors(self, items: Ints) -> Fields:
        rows = self.item_rows(items)
        estimate, stddev = np.split(self.summary(rows), 2)
        contexts = self.block.items.context.take(rows)
        return {"label": self._published(estimate, contexts), "stddev": self._published(stddev, contexts)}

    def is_sure(self, items: Ints, slack: Floats) -> Bools:
        sure: Bools = self._stddev(self.item_rows(items)).max(axis=0) <= slack * self.stddev_limits(items)
        return sure

    def _usual_noise(self, contexts: Ints) -> Floats:
        """Return the standard deviation of a usual label's noise, in the labels' units."""
        table = self.block.contexts
        log_variance = self.model.split(Challenge, get(table.challenge, contexts)).log_variance
        return np.exp(log_variance / 2) * self.model.split(Frame, get(table.frame, contexts)).unit

    def doubt(self, items: Ints) -> Floats:
        """Return each item's standard deviation, as a share of its sum with a usual label's noise."""
        rows = self.item_rows(items)
        stddev = self._stddev(rows).max(axis=0)
        noise = self._usual_noise(self.block.items.context.take(rows)).max(axis=0)
        doubt: Floats = stddev / np.maximum(stddev + noise, _TINY**2)
        return doubt

    def _bias_and_noise(self, tables: Floats, contexts: Ints) -> tuple[Floats, Floats]:
        """Return pairs' bias and the standard deviation of their noise, in their labels' units."""
        pair = self.model.split(Expertise, tables[:, 0])
        unit = self.model.split(Frame, get(self.block.contexts.frame, contexts)).unit
        shift = self.model.split(Challenge, get(self.block.contexts.challenge, contexts)).shift
        return (pair.raw_bias - pair.learned * shift) * unit, unit / np.sqrt(pair.precision)

    def scores(self, items: Ints) -> Floats:
        """Return the estimates, if they are single numbers."""
        return self.summary(self.item_rows(items))[0] if self.dimensions == 1 else super().scores(items)

    def scale(self, context: int) -> Scale | None:
        return Scale() if self.dimensions == 1 else None

    def outcomes(self, items: Ints) -> Outcomes:
        """Estimate each gold item again, with its own gold taken out of its annotators' biases and noises."""
        if self.dimensions > 1:
            return super().outcomes(items)
        rows = self.item_rows(items)
        published, at = self.summary(rows)[0], np.flatnonzero(self.block.items.has_gold.take(rows))
        without_gold = published.copy()
        if len(at):
            evidences = (evidence_of_pairs_without_gold(self.block, batch) for batch in self.block.batches(rows[at]))
            without_gold[at] = np.concatenate([self._estimates(evidence)[0][0] for evidence in evidences])
        return Outcomes.of_numbers(without_gold, published)

    def gain(self, items: Ints, inputs: PairInputs, place: Ints) -> Floats:
        tables = get(self.model.update_pairs(inputs).table, place)
        _, noise = self._bias_and_noise(tables, self.block.items.context.take(items))
        is_noisy = noise > 0
        stddev, noise = np.where(is_noisy, self._stddev(items), 1), np.where(is_noisy, noise, 1)
        information: Floats = (np.log(np.hypot(stddev, noise)) - np.log(noise)).sum(axis=0)  # their ratio can overflow
        return information

    def describe_pairs(self, pairs: Ints) -> Fields:
        contexts = self.block.pairs.context.take(pairs)
        bias, noise = self._bias_and_noise(get(self.block.pairs.table, pairs), contexts)
        return {"bias": self._published(bias, contexts), "noise": self._published(noise, contexts)}

    def describe_contexts(self, contexts: Ints) -> Fields:
        return {"difficulty": [self._difficulty(contexts[place : place + 1]) for place in range(len(contexts))]}

    def alpha(self, contexts: Ints) -> Floats:
        rows = self.block.contexts.places.rows(contexts)
        return interval(
            *self._votes(*self.items_by_context(rows)), self._cold_alpha.of(rows), self._frames(rows).centre
        )

    def _votes(self, items: Ints, of_contexts: Segments) -> tuple[Units, Floats]:
        batch, units, _ = self.units(items, of_contexts)
        return units, get(self.block.pool.value, batch.places)

    def _frames(self, contexts: Ints) -> Frame:
        """Return contexts' frames, which stay as they are for as long as any of their items is cold."""
        return self.model.split(Frame, get(self.block.contexts.frame, contexts))

    def count_cold(self, items: Ints, sign: int) -> None:
        for piece, runs, contexts in self.in_runs(items):
            self._cold_alpha.add(
                contexts, interval_terms(*self._votes(piece, runs), self._frames(contexts).centre), sign
            )
            estimates = get(self.summaries.value[: self.dimensions], piece)
            binned = histogram.terms(estimates, runs.owner, self._frames(runs.spread(contexts)))
            self._cold_estimates.add(contexts, binned, sign)

    def _difficulty(self, context: Ints) -> float | None:
        """Return the noise's share of the labels' variance."""
        noise = self._usual_noise(context)[:, 0]
        is_noisy = noise > 0
        if not is_noisy.any():
            return None
        estimates = get(self.summaries.value[: self.dimensions], self.block.items_in(context))
        if len((cold := self._cold_estimates.of(context)).context):
            low, high = histogram.percentiles(estimates, cold, self._frames(context), _ONE_SIGMA)[:, is_noisy]
        elif estimates.size:
            low, high = np.percentile(estimates[is_noisy], _ONE_SIGMA, axis=1)
        else:  # its items are all cold, and are yet to be fitted again
            return None
        spread_of_labels = np.hypot((high - low) / 2, noise[is_noisy])  # squaring either could overflow
        return round(float(np.mean((noise[is_noisy] / spread_of_labels) ** 2)), CARD_DECIMALS)


def _plain_mean(evidence: Evidence) -> tuple[Floats, Floats]:
    """Return each item's mean and its standard error, or its gold."""
    mean, sources = evidence.mean(evidence.value), np.maximum(evidence.sources, 1)
    variance = evidence.total((evidence.value - evidence.labels.spread(mean)) ** 2) / np.maximum(sources - 1, 1)
    return np.where(evidence.has_gold, evidence.gold, mean), np.sqrt(variance / sources) * ~evidence.has_gold


class RealBank(HierarchyBank[Length, RealReport]):
    """Holds a block for each length of label."""

    trust_rules = (RealValues.trust_rule,)

    def model(self, domain: Length) -> Model:
        return RealValues(domain.dimensions)

    def report(self, block: Block) -> RealReport:
        return RealReport(block, self.domains)


BANK = RealBank
