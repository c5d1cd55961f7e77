"""What to train, as plain data: learners, lessons, strategies and jobs."""
