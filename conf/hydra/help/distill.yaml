app_name: distill train
header: Train one condition on several seeds, or compare several with -m.
footer: Use --hydra-help for Hydra's own flags.
template: |
  ${hydra.help.header}

    distill train -m strategy=direct,direct_longer,passive,active
    distill train experiment=big_ideas
    distill train -m dataset=text_files dataset.train=reviews.csv strategy=direct,passive seeds=5

  == Groups: choose with GROUP=NAME ==

  $APP_CONFIG_GROUPS
  == Settings: change with KEY=VALUE ==

  $CONFIG
  ${hydra.help.footer}
