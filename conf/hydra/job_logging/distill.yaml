version: 1
formatters:
  simple:
    format: "%(asctime)s %(message)s"
handlers:
  file:
    class: logging.FileHandler
    formatter: simple
    filename: ${hydra.sweep.dir}/${hydra.sweep.subdir}/train.log
    encoding: utf-8
    delay: true
root:
  level: WARNING
loggers:
  distill:
    level: INFO
    handlers: [file]
    propagate: false
disable_existing_loggers: false
