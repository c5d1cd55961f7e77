# @package _global_
# Lim, Jo, Zhang and Park 2020 (arXiv 2011.03733), half of Table 1.
defaults:
  - textcnn
  - override /student: lstm
  - override /teacher: lstm
