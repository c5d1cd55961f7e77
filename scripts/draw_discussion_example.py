"""Draw examples/discussion_simulated.csv: invented people, not the study's, whose scores were never published.

The group sizes and each question type's mean and standard deviation are from Lim, Jo, Zhang and Park (2020).
Ages, genders, discussion groups and all correlations are made up. The total is the sum of the three scores.
"""

from pathlib import Path

import numpy as np
import pandas as pd

SCORES = ["transfer", "paraphrased", "verbatim"]
# Each person's discussion group (a lecture's listeners have none), then the scores' means and standard deviations.
CONDITIONS = {
    "lecture": ([""] * 25, [7.16, 15.40, 4.96], [2.73, 2.69, 1.46]),
    "discussion": (list("AAAABBBBCCCCDDDDEEEEFFFGGGHHH"), [12.21, 18.93, 7.35], [2.76, 3.14, 1.20]),
}
SHARED_IN_GROUP, PERSONAL = 0.1, 0.1  # shares of a score's variance


def draw(seed: int = 0) -> pd.DataFrame:
    random, tables = np.random.default_rng(seed), []
    for condition, (groups, means, deviations) in CONDITIONS.items():
        size = len(groups)
        circle = pd.factorize(pd.Series([group or f"alone {at}" for at, group in enumerate(groups)]))[0]
        standard = (
            SHARED_IN_GROUP**0.5 * random.normal(size=(size, 1))[circle]
            + PERSONAL**0.5 * random.normal(size=(size, 1))
            + (1 - SHARED_IN_GROUP - PERSONAL) ** 0.5 * random.normal(size=(size, len(SCORES)))
        )
        scores = pd.DataFrame(np.rint(means + deviations * standard).clip(0).astype(int), columns=SCORES)
        people = {"gender": random.choice(["female", "male"], size), "age": random.integers(19, 27, size)}
        table = pd.DataFrame({"condition": condition, "discussion group": groups, **people})
        tables.append(table.assign(total=scores.sum(axis=1)).join(scores))
    table = pd.concat(tables, ignore_index=True)
    return table.set_axis([f"simulated-{at + 1:02}" for at in table.index]).reset_index(names="person")


if __name__ == "__main__":
    draw().to_csv(Path(__file__).parents[1] / "examples" / "discussion_simulated.csv", index=False)
