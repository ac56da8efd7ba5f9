"""A model behind FastAPI, whose four workers all log to one monitor.

    streameval serve --by country --wait 30d --window 7d --state state/
    uvicorn scripts.fastapi_example:app --workers 4 --port 8080

    curl localhost:8080/score -H 'Content-Type: application/json' \
        -d '{"id": "tx-1", "amount": 950, "country": "DE"}'
    curl localhost:8080/outcome -H 'Content-Type: application/json' \
        -d '{"id": "tx-1", "fraud": true}'

An outcome may reach any worker. MONITOR_URL names a monitor other than the one above.
"""

import math
import os

from fastapi import FastAPI
from pydantic import BaseModel, Field

import streameval as se

monitor = se.Client(os.environ.get("MONITOR_URL", "http://127.0.0.1:8000"))


class Payment(BaseModel):
    id: str = Field(min_length=1)
    amount: float = Field(ge=0, allow_inf_nan=False)
    country: str


class Outcome(BaseModel):
    id: str = Field(min_length=1)
    fraud: bool


app = FastAPI()


@app.post("/score")
async def score(payment: Payment) -> dict[str, float]:
    risk = 1 / (1 + math.exp(3 - payment.amount / 200))
    monitor.log_prediction(payment.id, risk, segment={"country": payment.country})
    return {"risk": risk}


@app.post("/outcome", status_code=204)
async def outcome(outcome: Outcome) -> None:
    monitor.log_label(outcome.id, outcome.fraud)
