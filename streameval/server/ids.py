"""The routes that show what is held of an id, and that take an id or a range out."""

from collections.abc import Callable

from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from streameval.accumulators.checks import check_id
from streameval.errors import InputError, StateError, option
from streameval.monitor.service.posts import Writable
from streameval.monitor.store.database import encoded
from streameval.server.access import Access
from streameval.server.answers import RefusedError, answer


class _AnyText(PathConvertor):
    regex = "(?s:.*)"  # Starlette's own stops at a line end, which an id may have


register_url_convertor("streameval_id", _AnyText())


def id_routes(monitor: Writable, access: Access) -> list[Route]:
    def of_id(request: Request) -> object:
        id_ = check_id(request.path_params["id"])
        if request.method == "DELETE":
            if count := monitor.forget(id_):
                return {"forgotten": count}
        elif (held := monitor.lookup(id_)) is not None:
            return held
        raise RefusedError(404, "the monitor does not hold this id")

    def forget_range(request: Request) -> object:
        query = request.query_params
        # To pass over another parameter, such as a `where`, would take out more than was meant.
        if sorted(name for name, value in query.multi_items()) != ["from", "to"]:
            raise InputError("give from= and to=, once each, and nothing else")
        return {"forgotten": monitor.forget(from_=query["from"], to=query["to"])}

    def route(path: str, handler: Callable[[Request], object], *methods: str) -> Route:
        def guarded(request: Request) -> Response:
            try:
                access.check_posting(request.scope, request.headers)
                return answer(encoded(handler(request)), "application/json")
            except RefusedError as refusal:
                return refusal.response
            except InputError as error:
                reason = str(error).replace(option("from_"), "from=").replace(option("to"), "to=")
                return RefusedError(400, reason).response
            except StateError as error:
                return RefusedError(503, error, {"Retry-After": "1"}).response

        return Route(path, guarded, methods=methods, name=handler.__name__)

    return [
        route("/api/ids/{id:streameval_id}", of_id, "GET", "DELETE"),
        route("/api/predictions", forget_range, "DELETE"),
    ]
