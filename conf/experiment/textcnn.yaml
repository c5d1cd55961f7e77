# @package _global_
# Lim, Jo, Zhang and Park 2020 (arXiv 2011.03733), half of Table 1.
defaults:
  - override /student: textcnn
  - override /teacher: textcnn

seeds: 5

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: ag_news,imdb,yelp,yahoo,dbpedia
      condition: direct,direct_longer,passive,active,passive_no_labels,active_no_labels
