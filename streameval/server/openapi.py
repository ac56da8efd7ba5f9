"""The terms of the routes: their limits, and their description in OpenAPI 3.1."""

from streameval.logs.bodies import MAX_ROWS, BodyFormat
from streameval.monitor.service.posts import MAX_LISTED
from streameval.reports.tables import Data

MAX_BODY = 16 << 20
MAX_KEY = 255
PATIENCE, MIN_RATE = 5, 64 << 10  # seconds for any body, and then bytes a second

FORMATS: dict[str, BodyFormat] = {
    "application/json": "json",
    "application/x-ndjson": "lines",
    "application/ndjson": "lines",
    "application/jsonl": "lines",
    "application/jsonlines": "lines",
    "application/x-jsonlines": "lines",
    "text/csv": "csv",
}

_GUARDS = {
    "401": "The token is missing or wrong.",
    "403": "It comes from a page of another origin, or names a host that needs a token.",
}
_REFUSALS = _GUARDS | {
    "400": "The body cannot be parsed.",
    "408": "The body came too slowly.",
    "413": f"The body is past {MAX_BODY >> 20} MiB, unpacked, or {MAX_ROWS:,} rows.",
    "415": "The body has another type or encoding.",
    "422": "The Idempotency-Key was used for another body.",
    "429": "The monitor cannot keep up. Try again after Retry-After seconds.",
    "503": "The monitor is starting, stopping or failed. Try again after Retry-After seconds.",
}
_LABEL = {
    "id": {"type": ["string", "integer"], "description": "Compared as text."},
    "label": {"type": ["boolean", "integer", "string"]},
    "time": {
        "type": ["string", "number"],
        "description": "ISO 8601 or an epoch time. The time of arrival, unless given.",
    },
}
_SCORE = {
    "type": ["number", "array", "object"],
    "description": "A number; for several classes, a list of them, or an object by class.",
}
_OUTPUTS = {
    "score": _SCORE,
    "prediction": _LABEL["label"],
    "weight": {"type": "number", "minimum": 0},
    "challenger": _SCORE,
    "cluster": {"type": ["string", "integer"], "description": "The user or card."},
    "features": {"type": "object", "description": "Values of the features that are watched."},
}
_RECEIPT = {
    "type": "object",
    "required": ["accepted", "rejected"],
    "additionalProperties": False,
    "properties": {
        "accepted": {"type": "integer", "minimum": 0},
        "rejected": {
            "type": "array",
            "maxItems": MAX_LISTED,
            "items": {
                "type": "object",
                "required": ["row", "error"],
                "properties": {
                    "row": {"type": "integer", "minimum": 1},
                    "error": {"type": "string"},
                },
            },
        },
        "unlisted": {"type": "integer", "description": "Further rejected rows."},
    },
}
_HELD = {"type": "object", "required": ["time", "score", "label", "segment", "held_until"]}
_FORGOTTEN = {
    "type": "object",
    "required": ["forgotten"],
    "properties": {"forgotten": {"type": "integer", "minimum": 0}},
}
_ERROR = {"type": "object", "required": ["error"], "properties": {"error": {"type": "string"}}}


def description() -> Data:
    text = {"type": "string"}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "streameval",
            "version": "1",
            "description": "Fields have their default names here; the server's flags may give "
            "others, and add segments. Other fields are ignored.",
        },
        "servers": [{"url": "."}],
        "paths": {
            "/api/predictions": _posting(
                "Prediction", "Log predictions. One that carries its label needs no id."
            )
            | {"delete": _forgetting_range()},
            "/api/ids/{id}": _of_id(),
            "/api/labels": _posting("Label", "Log labels, by the ids of their predictions."),
            "/api/report": _getting_report(),
            "/metrics": _getting("The series for Prometheus.", "text/plain", text),
            "/healthz": _getting("Whether the monitor runs.", "text/plain", text, is_open=True),
        },
        "components": {
            "schemas": {
                "Prediction": {
                    "type": "object",
                    "properties": _LABEL | _OUTPUTS,
                    "examples": [{"id": "tx-1", "score": 0.93}],
                },
                "Label": {
                    "type": "object",
                    "required": ["id", "label"],
                    "properties": _LABEL,
                    "examples": [{"id": "tx-1", "label": True}],
                },
                "Receipt": _RECEIPT,
                "Error": _ERROR,
            },
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "readToken": {"type": "http", "scheme": "bearer"},
                "readPassword": {"type": "http", "scheme": "basic"},
            },
        },
    }


def _posting(event: str, summary: str) -> Data:
    one = _named(event)
    content = {
        name: {"schema": {"type": "string"}} for name in ("application/x-ndjson", "text/csv")
    }
    either = {"oneOf": [one, {"type": "array", "items": one}]}
    key = {
        "name": "Idempotency-Key",
        "in": "header",
        "description": "A request that is repeated with the same key within a day counts once.",
        "schema": {"type": "string", "maxLength": MAX_KEY},
    }
    committed = "The accepted rows are committed. Bad rows are listed, numbered from 1."
    return {
        "post": {
            "operationId": f"log{event}s",
            "summary": summary,
            "security": [{}, {"token": []}],
            "parameters": [key],
            "requestBody": {
                "required": True,
                "description": "It may be gzipped, with Content-Encoding: gzip. CSV has a header.",
                "content": {"application/json": {"schema": either}} | content,
            },
            "responses": {"200": _response(committed, "application/json", _named("Receipt"))}
            | _refusals(_REFUSALS),
        }
    }


def _forgetting_range() -> Data:
    time = {"in": "query", "required": True, "schema": {"type": "string"}}
    summary = "Take out the predictions from one time and before another, with their labels."
    refusals = {"400": "The range cannot be read, or reaches ids that are no longer held."}
    parameters = [time | {"name": name} for name in ("from", "to")]
    return _on_held("forgetRange", summary, _FORGOTTEN, refusals) | {"parameters": parameters}


def _of_id() -> Data:
    id_ = {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
    refusals = {"400": "The id is blank.", "404": "The id is not held."}
    summary = "Take an id out of every figure, example and file."
    return {
        "parameters": [id_],
        "get": _on_held("lookup", "What is held of an id.", _HELD, refusals),
        "delete": _on_held("forget", summary, _FORGOTTEN, refusals),
    }


def _on_held(name: str, summary: str, schema: Data, refusals: dict[str, str]) -> Data:
    return {
        "operationId": name,
        "summary": summary,
        "security": [{}, {"token": []}],
        "responses": {"200": _response(summary, "application/json", schema)}
        | _refusals(_GUARDS | refusals | {"503": _REFUSALS["503"]}),
    }


def _getting(summary: str, media_type: str, schema: Data, *, is_open: bool = False) -> Data:
    responses = {
        "200": _response(summary, media_type, schema),
        "503": _response("Why the monitor has stopped.", "text/plain", {"type": "string"}),
    }
    security: list[Data] = [] if is_open else [{}, {"readToken": []}, {"readPassword": []}]
    responses |= _refusals(_GUARDS)
    return {"get": {"summary": summary, "security": security, "responses": responses}}


def _getting_report() -> Data:
    route, text = (
        _getting("The report.", "application/json", {"type": "object"}),
        {"type": "string"},
    )
    query = {
        "from": ("Only the whole periods from this time on.", text),
        "to": ("Only the whole periods before this time.", text),
        "explain": ("A metric whose causes to search the features for.", text),
        "since": ("The time from which to explain its change.", text),
        "where": (
            "Only the segments with COL=VALUE; or with !=, <, <=, > or >=.",
            {"type": "array", "items": text},
        ),
    }
    route["get"]["parameters"] = [
        {"name": name, "in": "query", "description": words, "schema": schema}
        for name, (words, schema) in query.items()
    ]
    route["get"]["responses"]["400"] = _response(
        "The state cannot answer that.", "text/plain", text
    )
    return route


def _refusals(reasons: dict[str, str]) -> Data:
    return {
        status: _response(reason, "application/json", _named("Error"))
        for status, reason in sorted(reasons.items())
    }


def _response(meaning: str, media_type: str, schema: Data) -> Data:
    return {"description": meaning, "content": {media_type: {"schema": schema}}}


def _named(schema: str) -> Data:
    return {"$ref": f"#/components/schemas/{schema}"}
