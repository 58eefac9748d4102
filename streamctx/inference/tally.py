"""The sums behind an annotator's card. They add up over the annotator's pairs, and so over instances."""

from enum import IntEnum


class Tally(IntEnum):
    """The rows of a tally. Instances send them to each other by number, so new ones go at the end."""

    LABELS = 0
    SKIPS = 1
    SCORED = 2  # labels that can be scored as right or wrong
    RIGHT = 3  # the scored labels, times their pair's accuracy
    COMPARED = 4  # labels on items that have another source, or gold
    LEAD = 5  # by how much they beat chance in agreeing with it
    USUAL_LEAD = 6  # the lead that is usual in their contexts
    LEAD_VARIANCE = 7
    CONFIRMED = 8  # the published probabilities of the compared labels
    ON_GOLD = 9  # labels on gold items
    GOLD_SCORED = 10  # labels on gold that can be scored
    GOLD_RIGHT = 11
    GOLD_CHANCE = 12  # how many would be right if shuffled
    DUPLICATE = 13  # above 0 if the annotator has a near-copy
    RECENT_RIGHT = 14  # expected counts among their latest labels
    RECENT_WRONG = 15
    DRIFTED = 16  # how many runs of their labels have shown a drop in accuracy, or a change of lean
    DRIFTED_SINCE = 17  # the sum of the times of those changes, in microseconds
    RESAMPLED = 18  # items of which they gave several samples
    CONSISTENT = 19  # the sum, over those, of the share of pairs of samples that agree
    DOUBT = 20  # the sum, over the compared labels, of the chance that their item's result is wrong
    SIDED = 21  # labels that chose between two sides
    SIDE_BIAS = 22  # those, times their pair's bias toward the left
