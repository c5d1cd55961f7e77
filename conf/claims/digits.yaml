# The claims of Maliar (2019), arXiv 1903.03408, as contrasts of final test accuracy, in points.
# A contrast maps cells, written [experiment/]condition, to weights; `over` divides their sum.
# docs/statistics.md explains the tests.
citation: Maliar (2019)
margin: 3
datasets: [digits]
experiments:
  teacher_size:
    figure: 1
    title: Teachers, by the size of their training set
    published:
      digits: {n500_l2_0: over 80, n500_l2_5: over 80, n500_l2_10: over 80}
    claims:
      - claim: 500 examples give over 80 % (mean over λ)
        test: greater
        than: 80
        contrast: {n500_l2_0: 1, n500_l2_5: 1, n500_l2_10: 1}
        over: 3
      - claim: 4,000 add 10 to 15 points (mean over λ)
        test: between
        bounds: [10, 15]
        contrast: {n4000_l2_0: 1, n4000_l2_5: 1, n4000_l2_10: 1, n500_l2_0: -1, n500_l2_5: -1, n500_l2_10: -1}
        over: 3
      - claim: λ=5 beats λ=0 (mean over sizes)
        test: greater
        contrast: {n500_l2_5: 1, n1000_l2_5: 1, n2000_l2_5: 1, n4000_l2_5: 1,
                   n500_l2_0: -1, n1000_l2_0: -1, n2000_l2_0: -1, n4000_l2_0: -1}
        over: 4
      - claim: λ=5 beats λ=10 (mean over sizes)
        test: greater
        contrast: {n500_l2_5: 1, n1000_l2_5: 1, n2000_l2_5: 1, n4000_l2_5: 1,
                   n500_l2_10: -1, n1000_l2_10: -1, n2000_l2_10: -1, n4000_l2_10: -1}
        over: 4
  big_ideas:
    figure: 2
    title: The teacher has 500 examples
    published:
      digits: {labels: about 70}
    claims:
      - &five_beats_labels {claim: λ=5 beats labels, test: greater, contrast: {l2_5: 1, labels: -1}}
      - &ten_beats_labels {claim: λ=10 beats labels, test: greater, contrast: {l2_10: 1, labels: -1}}
      - &five_beats_zero {claim: λ=5 beats λ=0, test: greater, contrast: {l2_5: 1, l2_0: -1}}
      - &ten_beats_zero {claim: λ=10 beats λ=0, test: greater, contrast: {l2_10: 1, l2_0: -1}}
  novice_teacher:
    figure: 3
    title: The teacher has 100 examples
    claims: &labels_win
      - &labels_beat_zero {claim: Labels beat λ=0, test: greater, contrast: {labels: 1, l2_0: -1}}
      - &labels_beat_five {claim: Labels beat λ=5, test: greater, contrast: {labels: 1, l2_5: -1}}
      - &labels_beat_ten {claim: Labels beat λ=10, test: greater, contrast: {labels: 1, l2_10: -1}}
  hard_teacher:
    figure: 4
    title: The teacher has the 500 hardest examples
    claims:
      - *labels_beat_zero
      - *labels_beat_five
      - *labels_beat_ten
      - {claim: "Larger λ is worse: λ=0 beats λ=5", test: greater, contrast: {l2_0: 1, l2_5: -1}}
      - {claim: "Larger λ is worse: λ=5 beats λ=10", test: greater, contrast: {l2_5: 1, l2_10: -1}}
  low_ability:
    figure: 5
    title: The student has a learning rate of 0.1
    claims:
      - claim: Teachers help less than in Figure 2
        test: greater
        contrast: {big_ideas/l2_0: 1, big_ideas/l2_5: 1, big_ideas/l2_10: 1, big_ideas/labels: -3,
                   l2_0: -1, l2_5: -1, l2_10: -1, labels: 3}
        over: 3
      - {claim: "λ=10 is worst: labels beat it", test: greater, contrast: {labels: 1, l2_10: -1}}
      - {claim: "λ=10 is worst: λ=0 beats it", test: greater, contrast: {l2_0: 1, l2_10: -1}}
      - {claim: "λ=10 is worst: λ=5 beats it", test: greater, contrast: {l2_5: 1, l2_10: -1}}
  hard_student:
    figure: 6
    title: The student has the 500 hardest examples
    claims:
      - {claim: λ=0 beats labels, test: greater, contrast: {l2_0: 1, labels: -1}}
      - *five_beats_labels
      - *ten_beats_labels
      - *five_beats_zero
      - *ten_beats_zero
  expert_teacher:
    figure: 7
    title: The teacher has 3,500 examples
    claims:
      - {claim: λ=0 does as in Figure 2, test: equivalent, contrast: {l2_0: 1, big_ideas/l2_0: -1}}
      - {claim: λ=5 does as in Figure 2, test: equivalent, contrast: {l2_5: 1, big_ideas/l2_5: -1}}
      - {claim: λ=10 does as in Figure 2, test: equivalent, contrast: {l2_10: 1, big_ideas/l2_10: -1}}
  easy_teacher:
    figure: 8
    title: The teacher has the 500 easiest examples
    claims: *labels_win
  easy_student:
    figure: 9
    title: The student has the 500 easiest examples
    claims:
      - *five_beats_labels
      - *ten_beats_labels
      - {claim: λ=0 does not beat labels (by 3 points), test: greater, than: -3, contrast: {labels: 1, l2_0: -1}}
