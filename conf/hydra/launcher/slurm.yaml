# One Slurm array for the sweep. A job that runs out of time or is preempted saves, and is requeued.
defaults:
  - submitit_slurm
name: distill
partition: null
gpus_per_node: null
cpus_per_task: 2
timeout_min: 240
array_parallelism: 16
max_num_timeout: 20
