"""The published model's baselines and experiments, with the default model beside them."""
