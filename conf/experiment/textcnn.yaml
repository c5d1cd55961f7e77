# @package _global_
# Lim, Jo, Zhang and Park 2020 (arXiv 2011.03733), half of Table 1.
defaults:
  - override /loss: mse_logits
  - override /view: none
  - override /student: textcnn
  - override /teacher: textcnn

seeds: 5
linear_reference: false
dataset: {validation: 0.15}
trainer: {epochs: 100}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: ag_news,imdb,yelp,yahoo,dbpedia
      condition: direct,direct_longer,passive,active,passive_no_labels,active_no_labels
