"""`distill reproduce mastery [out=DIR] [data_dir=DIR] [seeds=N]`."""

import json
from contextlib import suppress
from pathlib import Path

from distill.cli.console import print_table, say
from distill.errors import UserError
from distill.files import default_data_dir, new_folder
from distill.outputs import output_folder
from distill.plan.settings import seed_list

KEYS = ("out", "data_dir", "seeds")


def main(overrides: list[str]) -> None:
    settings = {}
    for override in overrides:
        key, _, value = override.partition("=")
        if key not in KEYS or not value:
            raise UserError(f"reproduce mastery takes out=DIR, data_dir=DIR and seeds=N; got {override!r}.")
        quoted = len(value) > 1 and value[0] == value[-1] in "'\""  # as Hydra's grammar wants for some paths
        settings[key] = value[1:-1] if quoted else value

    from distill.mastery.reproduce import FILES, SEEDS, claims_table, reproduce

    seeds: object = settings.get("seeds", SEEDS)
    with suppress(ValueError):
        seeds = json.loads(str(seeds))
    out = Path(settings.get("out") or new_folder()).expanduser()
    with output_folder("reproduce mastery", out, FILES):
        claims = reproduce(out, Path(settings.get("data_dir") or default_data_dir()).expanduser(), seed_list(seeds))
    print_table(claims_table(claims))
    say(*(f"{row.claim}: {row.measure}." for row in claims[claims.effect.isna()].itertuples()))
    say(f"Report: {out / 'report.html'}")
