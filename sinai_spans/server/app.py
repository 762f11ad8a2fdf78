"""The routes, the page and the guard as one application, and that application on uvicorn in one process.

Each client's connection has the time limits that uvicorn lacks, and is parsed by h11. uvicorn's other parser,
httptools, drops the body of a request that offers an upgrade to HTTP/2, and Java's client makes that offer by default.
"""

import asyncio
import logging
import mimetypes
import os
import signal
import sys
import threading
from importlib.resources import files
from pathlib import Path
from socket import socket
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from uvicorn.protocols.http.h11_impl import H11Protocol

import sinai_spans
from sinai_spans.server.guard import RequestGuard
from sinai_spans.server.label_studio import label_studio_routes
from sinai_spans.server.native import native_routes
from sinai_spans.server.openai import moderation_routes
from sinai_spans.server.options import ServerOptions
from sinai_spans.server.page import upload_routes
from sinai_spans.server.perspective import perspective_routes
from sinai_spans.server.replies import ERRORS, Metrics, Refusal
from sinai_spans.server.service import Service
from sinai_spans.server.uploads import READER_LOGS

log = logging.getLogger(__name__)

STATIC = Path(__file__).with_name("static")
PROMETHEUS = "text/plain; version=0.0.4"

MAX_HEAD = 2**16  # bytes
HEAD_SECONDS = 10
REPLY_SECONDS = 120


def create_app(options: ServerOptions) -> FastAPI:
    """Open the model and build the application. Raises `InputError` if the model or a policy cannot be used."""
    access = options.access
    metrics = Metrics()
    service = Service(options, metrics)
    app = FastAPI(
        title="sinai-spans",
        summary="Which characters of a comment make it toxic",
        description="## Routes\nA refusal has its cause in `error.message`. The server keeps nothing.",
        version=sinai_spans.__version__,
        docs_url=None,
        redoc_url=None,
        exception_handlers=dict.fromkeys((Refusal, HTTPException, RequestValidationError), _refuse),
    )
    app.include_router(native_routes(service))
    app.include_router(upload_routes(service))
    app.include_router(moderation_routes(service))
    app.include_router(perspective_routes(service, access))
    app.include_router(label_studio_routes(service))
    _add_operations_and_pages(app, metrics)
    if access.keys:
        spec = app.openapi()
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"key": []}]
    app.add_middleware(RequestGuard, access=access, metrics=metrics, max_queue=options.max_queue)
    if access.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )
    return app


async def _refuse(request: Request, error: Any) -> Response:
    path = request.scope["path"]
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        return Refusal(400, f"The parameter {problem['loc'][-1]}: {problem['msg']}.").reply(path)
    if isinstance(error, Refusal):
        return error.reply(path)
    reply = Refusal(error.status_code, f"{error.detail}. /docs lists the routes.").reply(path)
    reply.headers.update(error.headers or {})
    return reply


def _add_operations_and_pages(app: FastAPI, metrics: Metrics) -> None:
    @app.get("/health", tags=["Operations"], responses=ERRORS, openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        return {"status": "UP"}

    text: dict[int | str, dict[str, Any]] = {200: {"content": {"text/plain": {}}}}

    @app.get("/metrics", tags=["Operations"], response_class=Response, responses=text)
    async def prometheus() -> Response:
        return Response(metrics.report(), media_type=PROMETHEUS)

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return FileResponse(STATIC / "docs.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    app.mount("/swagger", StaticFiles(directory=str(files("fastapi_offline") / "static")))


class ServerProcess(uvicorn.Server):
    """SIGTERM or Ctrl-C closes the port, finishes the accepted requests, and makes `run` return."""

    def __init__(self, options: ServerOptions) -> None:
        config = uvicorn.Config(
            create_app(options),
            http=BoundedConnection,
            h11_max_incomplete_event_size=MAX_HEAD,
            ws="none",
            log_config=None,
            access_log=False,  # which would hold every `?key=`
            server_header=False,
        )
        super().__init__(config)
        self._shutdown_seconds = options.shutdown_seconds
        for reader_log in READER_LOGS:  # They quote uploads, so only the page may show them.
            reader_log.propagate = False
            reader_log.addHandler(logging.NullHandler())
        mimetypes.add_type("text/javascript", ".js")  # Windows may say otherwise, and browsers then refuse a module
        sys.setswitchinterval(0.001)  # a long post's Python must not keep the event loop waiting
        signal.signal(signal.SIGTERM, self.handle_exit)  # uvicorn sends itself the signal again when it has finished

    async def shutdown(self, sockets: list[socket] | None = None) -> None:
        deadline = threading.Timer(self._shutdown_seconds, self._give_up)
        deadline.daemon = True
        deadline.start()
        await super().shutdown(sockets)

    def _give_up(self) -> None:
        """Neither a client that does not read nor a thread that is busy can be made to end, and nothing is unsaved."""
        log.warning("Stopped after %g seconds, before every reply was sent.", self._shutdown_seconds)
        os._exit(0)


class BoundedConnection(H11Protocol):
    """Whenever no request is being answered, the client has a limited time to send the next one's headers."""

    _deadlines: tuple[asyncio.TimerHandle, ...] = ()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._set_deadlines()

    def connection_lost(self, exc: Exception | None) -> None:
        self._clear_deadlines()
        super().connection_lost(exc)

    def handle_events(self) -> None:
        super().handle_events()
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if is_answering:
            self._clear_deadlines()

    def on_response_complete(self) -> None:
        self._set_deadlines()
        super().on_response_complete()

    def _unsupported_upgrade_warning(self) -> None:
        """An offer to upgrade is declined by answering in HTTP/1.1, which deserves no line in the log."""

    def _set_deadlines(self) -> None:
        """Closing waits until the client has read the last reply, and aborting does not."""
        self._clear_deadlines()
        self._deadlines = (
            self.loop.call_later(HEAD_SECONDS, self.transport.close),
            self.loop.call_later(REPLY_SECONDS, self.transport.abort),
        )

    def _clear_deadlines(self) -> None:
        for deadline in self._deadlines:
            deadline.cancel()
