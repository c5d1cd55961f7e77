_target_: distill.data.views.affine
turn: 0.25  # In radians.
zoom: 0.15
shear: 0.2
shift: 0.15  # In half widths.
bend: 0.0  # Curves straight strokes, in half widths.
