_target_: distill.data.views.crop_flip
flip: true
