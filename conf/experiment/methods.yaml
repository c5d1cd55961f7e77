# @package _global_
# Every method that applies to the models. Each gets the same search for its weight, on validation
# data and on seeds of its own; the winners are then compared on `seeds`.
search:
  weights: [0.1, 1.0, 10.0]
  seeds: [1000, 1001]

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      condition: >-
        direct,direct_longer,self_training,mean_teacher,consistency,mse_logits,mse_probs,kd,kd_standardized,dkd,dist,
        fitnet,attention,rkd,similarity,pkt,crd,reviewkd,active,mutual,kdcl,mixed_peers,teachers,assistant,born_again
