"""Write the spreadsheets of docs/ship_a_model.md into the working directory: python make_tickets.py

The messages and intents are Banking77's (Casanueva et al. 2020, CC BY 4.0), which is downloaded if it is absent.
"""

import pandas as pd

from distill.data.text.sets import load
from distill.files import default_data_dir

LABELS_PER_INTENT = 10

data = load("banking77", default_data_dir())
rows = pd.DataFrame({"Message": list(data.texts()), "Intent": [data.classes[label] for label in data.labels]})
rows.insert(0, "Ticket", rows.index + 10001)

checked = rows.iloc[data.test_rows.numpy()]
tickets = rows.drop(checked.index).sample(frac=1, random_state=0)
tickets["Intent"] = tickets.Intent.where(tickets.groupby("Intent").cumcount() < LABELS_PER_INTENT)

tickets.sort_index().to_csv("tickets.csv", index=False)
checked.to_csv("checked.csv", index=False)
checked.sample(100, random_state=0).drop(columns="Intent").to_csv("new.csv", index=False)
