# Jobs side by side on this machine. The cores are divided among them, and each slot has its GPU.
_target_: hydra_plugins.distill_local.LocalLauncher
n_jobs: 2
