"""The constants of the fit that all hierarchical models share. `docs/model.md` has the equations.

Each says what it means, what raising it does, and where its value comes from: the [paper], the public [data] sets, or
[judgement], where no record shows that it was tuned. Sizes that only affect speed stand beside the code that uses them.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class FitConstants:
    """The priors of challenge and trust, the steps that fit them, and the thresholds at which a fit stops."""

    # The prior means of the evidence for right and for wrong answers. Higher needs more labels to outweigh. [paper]
    right_evidence: float = 5.0
    wrong_evidence: float = 2.0
    # The shapes of their Gamma priors. Higher is firmer; the paper's 1 lets sparse data collapse the fit. [data]
    challenge_shape: float = 8.0
    trust_shape: float = 3.0
    # A context restarts each time its labels double, up to this many. Higher escapes later traps. [judgement]
    last_restart: int = 2**14

    # The multiple of a step that is taken, and of the last move that is added. Higher is quicker, then unstable.
    # A Newton step is shortened because challenge and trust both correct the same error. [judgement]
    plain_relaxation: float = 1.5
    plain_momentum: float = 0.8
    newton_relaxation: float = 0.7
    newton_momentum: float = 0.55
    # The longest step, in logs, and its longest part that rescales a whole row. Higher overshoots. [judgement]
    longest_step: float = 1.0
    longest_rescaling: float = 0.25
    # A plain step counts as this many times its drift. Higher stops nearer the fixed point. [judgement]
    plain_drift_factor: float = 1.5

    # Thresholds, in tolerances. Higher takes fewer updates, and stops further from the fixed point. [judgement]
    item_threshold: float = 0.8  # on how far an item's residual could move a probability
    table_threshold: float = 0.5  # on the drift of a table or balance, in log odds
    prior_threshold: float = 0.6  # on the relative drift of challenge and trust
    calibration_threshold: float = 3.0  # on the drift of a calibration, any change of which moves every item
    # An item with more labels than this has a lower table threshold. Higher stops sooner on those. [judgement]
    usual_labels: int = 4
    # Of two drifts that reach an item, this part of the smaller adds to the larger. Higher updates more. [judgement]
    drift_overlap: float = 0.6
    # The most sweeps between calibration passes under a budget. Higher leaves calibrations staler. [judgement]
    calibration_interval: int = 30
    # The drift, in log odds, at which cold items are revised. Higher leaves them staler, for less work. [judgement]
    cold_drift: float = 0.7
    # Up to this many labels, a context's cold items are woken so that it can restart. Higher costs more. [judgement]
    last_restart_with_cold: int = 2**11


FIT = FitConstants()
