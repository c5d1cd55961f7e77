# For regression, on the standardised labels.
_target_: distill.losses.squared_error
