_target_: distill.data.views.words
drop: 0.3  # Each token is dropped with this probability.
