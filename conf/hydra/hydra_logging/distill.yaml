# Only launchers and sweepers speak on the terminal.
version: 1
handlers:
  console:
    class: logging.StreamHandler
    stream: ext://sys.stderr
root:
  level: WARNING
loggers:
  hydra_plugins:
    level: INFO
    handlers: [console]
disable_existing_loggers: false
