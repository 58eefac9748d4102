"""The default model's accuracy and calibration, on public data sets and simulated crowds."""
