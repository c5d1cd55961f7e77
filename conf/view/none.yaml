_target_: distill.data.views.none
