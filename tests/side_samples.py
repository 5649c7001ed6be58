"""A made-up competition whose target lies in its other tables."""

import numpy as np
import pandas as pd
from samples import write


def shop(folder, rows=240, dated=False):
    """Customers, their orders, the orders' items, and their towns. With `dated`, test rows come after train rows."""
    dice = np.random.RandomState(0)
    table = pd.DataFrame(
        {"id": range(1, rows + 1), "customer": [f"c{n:03d}" for n in dice.randint(rows // 3, size=rows)],
         "town_id": dice.randint(1, 13, size=rows), "noise": dice.rand(rows).round(3)}
    )  # fmt: skip
    count, start = 4 * rows, pd.Timestamp("2021-01-01")
    orders = pd.DataFrame(
        {"id": range(1, count + 1), "order": range(5000, 5000 + count), "customer": dice.choice(table.customer, count),
         "placed": start + pd.to_timedelta(dice.randint(-100, rows, count), "D"), "amount": dice.rand(count).round(3),
         "paid by": dice.choice(["card", "cash", "gift"], count)}
    )  # fmt: skip
    items = pd.DataFrame({"order": dice.choice(orders.order, 2 * count), "price": dice.rand(2 * count).round(3)})
    towns = pd.DataFrame({"id": range(1, 13), "wealth": dice.rand(12).round(3), "coast": ["yes", "no"] * 6})
    towns["country_code"] = ["DE", "FR", "FR"] * 4
    if dated:
        table["day"] = start + pd.to_timedelta(table.index, "D")
    score = table.customer.map(orders.groupby("customer").amount.mean()).fillna(0.5) * 10
    table["y"] = (score + table.town_id.map(towns.set_index("id").wealth) + 0.1 * dice.rand(rows)).round(3)
    write(folder, table, overview="RMSE", held_out=table.index >= 0.75 * rows if dated else None)
    for name, side in {"orders": orders, "items": items, "towns": towns}.items():
        side.to_csv(folder / f"{name}.csv", index=False)
    return folder
