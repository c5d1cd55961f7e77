# The claims and Table 1 of Lim, Jo, Zhang and Park (2020), arXiv 2011.03733: test accuracy in %, on the full data sets.
# The paper's caption drops the label loss during transfer and its authors' code keeps it, so each claim is
# tested both ways. digits.yaml describes the format.
citation: Lim, Jo, Zhang and Park (2020)
margin: 0.5
datasets: [imdb, yelp, ag_news, yahoo, dbpedia]
# The rows of our Table 1, and the published row beside each. The teacher is a passive condition's.
rows:
  teacher: teacher
  direct: direct
  direct_longer: null
  passive: passive
  passive_no_labels: passive
  active: active
  active_no_labels: active
  active_3: null
  active_4: null
experiments:
  textcnn:
    title: TextCNN
    published:
      imdb: {teacher: 76.61 ± 0.73, direct: 78.70 ± 0.13, passive: 78.89 ± 0.37, active: 79.04 ± 0.28}
      yelp: {teacher: 56.36 ± 0.17, direct: 56.31 ± 0.25, passive: 56.60 ± 0.08, active: 56.79 ± 0.15}
      ag_news: {teacher: 88.85 ± 0.38, direct: 89.54 ± 0.12, passive: 89.68 ± 0.28, active: 90.21 ± 0.13}
      yahoo: {teacher: 65.45 ± 0.30, direct: 67.92 ± 0.25, passive: 66.01 ± 0.36, active: 68.69 ± 0.10}
      dbpedia: {teacher: 98.04 ± 0.11, direct: 98.01 ± 0.03, passive: 97.85 ± 0.12, active: 98.14 ± 0.03}
    claims: &claims
      - {claim: Active beats passive, test: greater, contrast: {active: 1, passive: -1}}
      - {claim: Active beats direct, test: greater, contrast: {active: 1, direct: -1}}
      - {claim: Passive is on a par with direct, test: equivalent, contrast: {passive: 1, direct: -1}}
      - claim: Active beats passive (no label loss)
        test: greater
        contrast: {active_no_labels: 1, passive_no_labels: -1}
      - claim: Active beats direct (no label loss)
        test: greater
        contrast: {active_no_labels: 1, direct: -1}
      - claim: Passive is on a par with direct (no label loss)
        test: equivalent
        contrast: {passive_no_labels: 1, direct: -1}
  lstm:
    title: LSTM
    published:
      imdb: {teacher: 77.05 ± 0.13, direct: 77.10 ± 0.25, passive: 77.55 ± 0.82, active: 77.58 ± 0.16}
      yelp: {teacher: 58.94 ± 0.19, direct: 58.26 ± 0.24, passive: 58.90 ± 0.20, active: 59.00 ± 0.14}
      ag_news: {teacher: 89.38 ± 0.34, direct: 89.45 ± 0.47, passive: 89.74 ± 0.06, active: 90.53 ± 0.23}
      yahoo: {teacher: 72.23 ± 0.20, direct: 71.63 ± 0.75, passive: 72.93 ± 0.78, active: 74.44 ± 0.55}
      dbpedia: {teacher: 98.43 ± 0.05, direct: 98.26 ± 0.06, passive: 98.33 ± 0.02, active: 98.67 ± 0.06}
    claims: *claims
