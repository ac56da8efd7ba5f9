"""Seeded logs with a planted cause, and the check of a cause against it."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

START, DAY, DAYS = 1_767_225_600, 86_400, 84
SINCE, FIRST_BAD_DAY = "2026-02-26", 56

PLANTED = ("value", "range", "blank", "pair", "mix")
EVEN = ("everywhere", "even odds")
FAULTS = (*PLANTED, *EVEN, "none")


def payments(seed: int, fault: str, n: int = 300_000) -> tuple[pa.Table, np.ndarray]:
    """Return twelve labelled weeks with 20 features, and which rows the fault names.

    One payment in 30 is fraud. Of that, 88% is caught, but only 55% with a prepaid card. From SINCE
    on, the fault's rows are caught half as often. In "mix" prepaid cards become four times as
    common. In "everywhere" an eighth less is caught, and in "even odds" the odds of a miss double.
    """
    rng = np.random.default_rng(seed)
    day, fraud = np.sort(rng.random(n)) * DAYS, rng.random(n) < 1 / 30
    after = day >= FIRST_BAD_DAY
    prepaid = rng.random(n) < np.where(after & (fault == "mix"), 0.36, 0.09)
    client = rng.choice(["web", "ios", "android", "kiosk"], n, p=[0.42, 0.33, 0.14, 0.11])
    region = rng.choice(["north", "east", "south", "west", "islands"], n)
    amount = rng.lognormal(4, 1.2, n).round(2)
    no_age = rng.random(n) < np.where(after & (fault == "blank"), 0.14, 0.01)
    features = {
        "card": np.where(prepaid, "prepaid", rng.choice(["debit", "credit", "virtual"], n)),
        "client": client,
        "sdk": np.where((client == "android") ^ (rng.random(n) < 0.1), "kotlin", "other"),
        "region": region,
        "shop": np.char.add("shop-", (rng.zipf(1.4, n) % 3000).astype(str)),
        "email": np.char.add(rng.integers(0, 1 << 44, n).astype(str), "@example.org"),
        "amount": amount,
        "account_age": pa.array(rng.integers(0, 4000, n), mask=no_age),
        "items": rng.geometric(0.4, n),
        "is_gift": rng.random(n) < 0.1,
        **{f"signal{number}": rng.normal(size=n).round(3) for number in range(10)},
    }
    planted = {
        "value": client == "android",
        "range": amount > 250,
        "blank": no_age,
        "pair": (region == "south") & (client == "web"),
        "mix": prepaid,
    }.get(fault, np.zeros(n, np.bool_))
    caught = np.where(prepaid, 0.55, 0.88)
    if fault == "everywhere":
        caught[after] *= 7 / 8
    elif fault == "even odds":
        caught[after] /= 2 - caught[after]
    elif fault != "mix":
        caught[after & planted] /= 2
    flagged = rng.random(n) < np.where(fraud, caught, 0.012)
    score = (0.001 + 0.498 * rng.random(n) + flagged / 2).round(5)
    own = {"time": (START + DAY * day).astype(np.int64), "label": fraud.view("i1"), "score": score}
    return pa.table(own | features), planted


def overlap(log: pa.Table, where: Sequence[str], planted: np.ndarray) -> float:
    """Return the rows that both select, as a share of those that either does."""
    rows = np.ones(len(log), np.bool_)
    for condition in where:
        name, sign, value = re.split("(<=|>|=)", condition, maxsplit=1)
        if sign != "=":
            numbers = log[name].to_numpy()
            rows &= numbers > float(value) if sign == ">" else numbers <= float(value)
        else:
            rows &= pc.equal(log[name].cast(pa.string()).fill_null(""), value).to_numpy()
    return float((rows & planted).sum() / max((rows | planted).sum(), 1))
