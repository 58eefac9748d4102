"""What the label types share: the interface of a model, hierarchical fitting, trust and calibration."""
