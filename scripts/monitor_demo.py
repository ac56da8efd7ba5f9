"""Watch a model fail, find the cause, and see it recover: python scripts/monitor_demo.py

A river model scores card payments, and each one's label comes some seconds later. Once a minute, a
release of the Android app stops sending the distance from home, on which the model relies. That
column's drift shows at once. Then the labels confirm that recall has dropped, and the alert names
the payments that account for it. The alerts resolve once the app is mended.
"""

import argparse
import heapq
import itertools
import math
import random
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

from river import base, linear_model, optim

import streameval as se

COUNTRIES = {"DE": 5, "FR": 3, "BR": 2}  # shares of the traffic
DEVICES = {"ios": 4, "android": 3, "web": 3}
FRAUD_RATE = 0.3
FIRST_FAULT, FAULT, BETWEEN_FAULTS = 14_000, 15_000, 15_000  # payments
SHORTEST_DELAY, LONGEST_DELAY = 2500, 4000  # payments until a label is known
TRAINING, REFERENCE = 30_000, 8000

Features = dict[str, float | str | None]
Payment = tuple[Features, bool]


def payments(rng: random.Random, broken: str | None = None) -> Iterator[Payment]:
    """Fraud is far from home. The `broken` device does not send the distance."""
    while True:
        is_fraud, device = rng.random() < FRAUD_RATE, one_of(rng, DEVICES)
        distance = round(math.exp(rng.gauss(2 + 3.2 * is_fraud, 1)), 1)
        features: Features = {
            "device": device,
            "distance": None if device == broken else distance,
            "amount": round(rng.lognormvariate(4 + 0.3 * is_fraud, 1), 2),
            "attempts": rng.randint(1, 3),
        }
        yield features, is_fraud


def with_faults(rng: random.Random) -> Iterator[Payment]:
    yield from itertools.islice(payments(rng), FIRST_FAULT)
    while True:
        print("A release of the Android app goes out.", flush=True)
        yield from itertools.islice(payments(rng, "android"), FAULT)
        print("The app is mended.", flush=True)
        yield from itertools.islice(payments(rng), BETWEEN_FAULTS)


def one_of(rng: random.Random, shares: dict[str, int]) -> str:
    return rng.choices(list(shares), list(shares.values()))[0]


def inputs(features: Features) -> dict[str, float]:
    """The model takes a missing number for a usual one."""
    usual = {"distance": 2, "amount": 4}
    known = (name for name in usual if features[name] is not None)
    return {name: math.log1p(features[name]) - usual[name] for name in known}


def trained(rng: random.Random) -> tuple[base.Classifier, se.Segmented[se.BinaryEvaluator]]:
    """A model, and its results on payments that it has not learned."""
    model = linear_model.LogisticRegression(optim.SGD(0.01))
    for features, is_fraud in itertools.islice(payments(rng), TRAINING):
        model.learn_one(inputs(features), is_fraud)
    reference = se.Segmented(se.BinaryEvaluator(), by="country")
    for features, is_fraud in itertools.islice(payments(rng), REFERENCE):
        score = model.predict_proba_one(inputs(features))[True]
        reference.update(is_fraud, score, segment={"country": one_of(rng, COUNTRIES)})
    return model, reference


def serve(monitor: se.Monitor, model: base.Classifier, rate: float, limit: int | None) -> None:
    rng = random.Random(1)
    pending: list[tuple[int, int, bool]] = []
    start = time.time()
    for number, (features, is_fraud) in enumerate(itertools.islice(with_faults(rng), limit)):
        score = model.predict_proba_one(inputs(features))[True]
        segment = {"country": one_of(rng, COUNTRIES)}
        moment = start + number / rate  # so that a busy machine does not change the labels' delays
        monitor.log_prediction(number, score, segment=segment, features=features, time=moment)
        due = number + rng.randint(SHORTEST_DELAY, LONGEST_DELAY)
        heapq.heappush(pending, (due, number, is_fraud))
        while pending[0][0] <= number:
            monitor.log_label(*heapq.heappop(pending)[1:], time=moment)
        if (early := moment - time.time()) > 0:
            time.sleep(early)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=0, help="any that is free, unless told")
    parser.add_argument("--rate", type=float, default=500, help="payments a second")
    parser.add_argument("--payments", type=int, help="stop after so many")
    options = parser.parse_args()
    if not options.rate > 0:
        parser.error("--rate must be above 0")
    model, reference = trained(random.Random(0))
    monitor = se.Monitor(
        se.BinaryEvaluator(),
        windows=["15s", "1m"],
        by=["country"],
        every="2s",
        history=45,
        wait="15s",
        reference=reference,
        features="*",
        alerts=["psi(*) > 0.2", "recall < 0.8", "recall < 0.8 by country"],
        stall_after="30s",
    )
    with monitor, monitor.serve(port=options.port) as url, suppress(KeyboardInterrupt):
        print(f"The dashboard is at {url} until you press Ctrl-C.", flush=True)
        serve(monitor, model, options.rate, options.payments)


if __name__ == "__main__":
    try:
        main()
    except se.StreamEvalError as error:
        sys.exit(str(error))
