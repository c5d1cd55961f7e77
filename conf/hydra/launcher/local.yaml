# Jobs side by side on this machine. joblib divides the cores among them, and GPUs are dealt out in turn.
defaults:
  - joblib
n_jobs: 2
batch_size: 1
