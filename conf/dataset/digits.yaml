_target_: distill.data.digits.load
test: 1000
