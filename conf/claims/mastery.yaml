# The claims of Jace Kohlmeier's post "Bayes net by example using Python and Khan Academy Data", as exact tests.
# The post gives no margins: these are ours. `measure` names what distill/mastery/reproduce.py computes.
# A claim is supported when its 95 % interval lies wholly on the stated side of the bound, contradicted when it
# lies wholly on the other, and inconclusive otherwise.

simulation:
  learners: 10000
  prior: 0.75
  exercises: [[0.55, 0.95], [0.60, 0.95], [0.24, 0.42], [0.13, 0.72], [0.62, 0.66]]
  missing: 0.3  # ours, for `recovery_missing`

# The known maximum on the post's data, shown beside the fit.
reference: {log_likelihood: -19230.12, prior: 0.80}

claims:
  - claim: EM learns a net whose true distribution is known
    measure: recovery
    meaning: largest error of the 11 parameters
    below: 0.05
  - claim: It also does so with missing outcomes
    measure: recovery_missing
    meaning: largest error of the 11 parameters, with 30 % missing
    below: 0.05
  - claim: Started at the true parameters, EM does not walk away
    measure: walk_away
    meaning: largest move of the 11 parameters
    below: 0.05
  - claim: Two exercises leave the net under-determined
    measure: two_exercises
    meaning: widest range of a parameter among restarts with the best log-likelihood
    above: 0.05
  - claim: Mastery helps to predict the next answer (Khan Academy)
    measure: khan_responses.gain
    meaning: log loss saved over the exercise record
    above: 0
  - claim: It helps most on an exercise's first few problems (Khan Academy)
    measure: khan_responses.early_less_late
    meaning: log loss saved on the first three problems, less that on later ones
    above: 0
  - claim: Mastery helps to predict the next answer (ASSISTments)
    measure: assistments_2009.gain
    meaning: log loss saved over the exercise record
    above: 0
  - claim: It helps most on an exercise's first few problems (ASSISTments)
    measure: assistments_2009.early_less_late
    meaning: log loss saved on the first three problems, less that on later ones
    above: 0
