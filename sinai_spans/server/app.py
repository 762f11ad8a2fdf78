"""The routes, the page and the guard as one application."""

import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

import sinai_spans
from sinai_spans.detector import open_detector
from sinai_spans.errors import InputError
from sinai_spans.families.loading import read_own_config
from sinai_spans.server.batcher import Batcher
from sinai_spans.server.guard import Guard
from sinai_spans.server.label_studio import label_studio_routes
from sinai_spans.server.metrics import Metrics
from sinai_spans.server.moderations import moderation_routes
from sinai_spans.server.native import native_routes
from sinai_spans.server.options import ServerOptions
from sinai_spans.server.perspective.routes import perspective_routes
from sinai_spans.server.replies import ERRORS, Refusal
from sinai_spans.server.service import Service
from sinai_spans.server.uploads.routes import upload_routes

STATIC = Path(__file__).with_name("static")
PROMETHEUS = "text/plain; version=0.0.4"


def create_app(options: ServerOptions) -> FastAPI:
    """Open the model and build the application. Raises `InputError` if the model or a policy cannot be used."""
    access = options.access
    metrics = Metrics()
    service = _open_service(options, metrics)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        service.batcher.close()

    app = FastAPI(
        title="sinai-spans",
        summary="Which characters of a comment make it toxic",
        description="## Routes\nA refusal has its cause in `error.message`. The server keeps nothing.",
        version=sinai_spans.__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        exception_handlers=dict.fromkeys((Refusal, HTTPException, RequestValidationError), _refuse),
    )
    app.include_router(native_routes(service))
    app.include_router(upload_routes(service))
    app.include_router(moderation_routes(service))
    app.include_router(perspective_routes(service, access))
    app.include_router(label_studio_routes(service))
    _add_operations(app, metrics)
    _add_pages(app)
    if access.keys:
        spec = app.openapi()
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"key": []}]
    app.add_middleware(Guard, access=access, metrics=metrics, max_queue=options.max_queue)
    if access.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=access.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["Retry-After"],
        )
    return app


def _open_service(options: ServerOptions, metrics: Metrics) -> Service:
    model = options.model
    config = read_own_config(model)
    detector = open_detector(replace(model, threads=1), options.policies[None])
    torch = sys.modules.get("torch")
    if torch is not None:  # a model that is not exported shares each batch among torch's own threads
        torch.set_num_threads(options.threads)
    first = detector.detect("The first call is the slowest.", mode="benchmark")
    for name, policy in options.policies.items():
        try:
            detector.with_policy(policy).detect("")  # which prepares its lists, and finds a misspelt label
        except InputError as error:
            raise InputError(f"--policy {name}: {error}") from None
    is_exported = config is not None and config.export is not None
    return Service(
        detector=detector,
        batcher=Batcher(detector, metrics, options.threads if is_exported else 1),
        policies=options.policies,
        version=f"{config.recipe if config else model.path.stem}-{model.fingerprint()[:8]}",
        model_identity=model.identity(),
        languages=config.settings.languages if config else ("en",),
        scored_labels=tuple(first.label_scores),
    )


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


def _add_operations(app: FastAPI, metrics: Metrics) -> None:
    @app.get("/health", tags=["Operations"], responses=ERRORS, openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        return {"status": "UP"}

    text: dict[int | str, dict[str, Any]] = {200: {"content": {"text/plain": {}}}}

    @app.get("/metrics", tags=["Operations"], response_class=Response, responses=text)
    async def prometheus() -> Response:
        return Response(metrics.report(), media_type=PROMETHEUS)


def _add_pages(app: FastAPI) -> None:
    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return FileResponse(STATIC / "docs.html")

    app.mount("/static", StaticFiles(directory=STATIC))
    app.mount("/swagger", StaticFiles(directory=str(files("fastapi_offline") / "static")))
