"""Simulate the tutorial's table. No row is of a real rental: python data/make_rentals.py"""

from pathlib import Path

import numpy as np
import pandas as pd

N_ROWS, N_HELD_OUT = 1000, 250
# For a studio, a family flat and a house.
SHARES, AREA, RATE = [0.45, 0.35, 0.2], [26, 72, 165], [24.0, 16.0, 12.5]
DISTRICTS, PREMIUM = ["Centre", "Harbour", "Northside", "Meadows"], [1.25, 1.1, 0.95, 0.85]
WHERE = [[0.55, 0.3, 0.15, 0.0], [0.15, 0.3, 0.45, 0.1], [0.0, 0.05, 0.2, 0.75]]

rng, n = np.random.default_rng(0), N_ROWS + N_HELD_OUT
kind = rng.choice(3, n, p=SHARES)
district = np.array([rng.choice(4, p=WHERE[k]) for k in kind])
area = np.round(np.take(AREA, kind) * rng.lognormal(0, 0.15, n))
furnished = rng.random(n) < np.take([0.8, 0.3, 0.05], kind)
rent = area * np.take(RATE, kind) * np.take(PREMIUM, district) * (1 + 0.1 * furnished)
rent = 5 * np.round(rent * rng.lognormal(0, 0.06, n) / 5)
listed = np.busday_offset("2024-01-01", rng.integers(520, size=n))
days = 1 + rng.poisson(np.take([9, 20, 45], kind) * rng.gamma(4, 0.25, n))
table = pd.DataFrame(
    {
        "listed": listed,
        "let": listed + days,
        "district": np.take(DISTRICTS, district),
        "area": area,
        "bedrooms": np.maximum(0, np.round(1.8 * np.log(area / 24) + rng.normal(0, 0.3, n))),
        "furnished": np.where(furnished, "yes", "no"),
        "rent": rent,
        "parking": np.where(rng.random(n) < np.take([0.1, 0.5, 0.0], kind), rng.choice([40, 60, 85], n), 0),
        "viewings": rng.poisson(np.take([7, 4, 2], kind)),
    }
)
table["area"] = table["area"].mask(rng.random(n) < 0.08)
table["furnished"] = table["furnished"].mask(rng.random(n) < np.where(kind == 2, 0.3, 0.03))
# Three slips of the keyboard, for the tutorial to find.
table.loc[17, "rent"] *= 10
table.loc[256, "area"] = np.round(area[256] * 10.76)  # in square feet
table.loc[640, "let"] += pd.DateOffset(years=1)
for name in "rent", "parking":
    table[name] = table[name].map("${:,.0f}".format)
table = table.astype({"area": "Int64", "bedrooms": int})
table[:N_ROWS].to_csv(Path(__file__).with_name("rentals.csv"), index=False)
table[N_ROWS:].to_csv(Path(__file__).with_name("rentals-new.csv"), index=False)
