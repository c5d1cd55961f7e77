"""One lesson: the loop, a step, batches, stacking, selection and optimizers."""
