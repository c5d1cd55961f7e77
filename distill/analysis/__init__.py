"""Statistics, plots and reports. Nothing here imports torch."""
