"""`distill train`: a Hydra application that ends with the comparison."""

from distill.cli.launch import Launch
from distill.cli.overrides import separate


def main(arguments: list[str]) -> None:
    launch = Launch()
    with launch.resumable(["train", *arguments]):
        launch.run(*separate(arguments))
        launch.finish()
