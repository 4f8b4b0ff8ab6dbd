"""The routes of `catvec serve`."""

import asyncio
import math
import re
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer

from catvec_jax.adapters.server import gate, schemas
from catvec_jax.adapters.server.batching import Batcher
from catvec_jax.adapters.server.latest import Latest
from catvec_jax.errors import CatvecError
from catvec_jax.files.formats.values import as_json
from catvec_jax.files.table import Table, fold
from catvec_jax.inference.prediction import Prediction
from catvec_jax.model import Model
from catvec_jax.version import __version__

POLL_SECONDS = 1.0
_LIMITS = (
    f"A request may have {schemas.MAX_ROWS:,} rows and {gate.MAX_BYTES:,} bytes, and must arrive "
    f"within {gate.MAX_SECONDS} seconds. {gate.MAX_WAITING} may be under way at once."
)


def make_app(path: Path | str, token: str | None = None) -> FastAPI:
    """An ASGI application for a saved model. With no token, it answers only as localhost."""
    if token is not None and not re.fullmatch("[!-~]+", token):
        raise CatvecError("The token must be ASCII letters, digits or marks, with no space.")
    latest, batcher = Latest(Path(path)), Batcher()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncGenerator[None]:
        watcher = asyncio.create_task(_watch(latest))
        yield
        watcher.cancel()

    # FastAPI's pages of documentation would fetch their scripts from the network.
    app = FastAPI(
        title="catvec",
        version=__version__,
        description=_LIMITS,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": schemas.Problem}},
        exception_handlers={CatvecError: _refuse, RequestValidationError: _refuse},
    )
    app.add_middleware(gate.Gate, token=token)
    secured = [Depends(HTTPBearer())] if token else []

    async def answer(key: str, work: Callable, asked: schemas.Rows, request: Request) -> Response:
        options = {name: value for name, value in asked if name not in ("rows", "lang")}

        def run(rows: list[Any]) -> list[Any]:
            model = latest.model
            return work(model, [_table(model, rows)], langs=asked.lang, **options) if rows else []

        size = max(len(asked.rows) / schemas.MAX_ROWS, len(await request.body()) / gate.MAX_BYTES)
        kind = key, asked.lang, *options.values()
        return _json({key: await batcher.ask(kind, run, asked.rows, size)})

    @app.post("/predict", response_model=schemas.Predictions, dependencies=secured)
    async def predict(asked: schemas.PredictRequest, request: Request) -> Response:
        """Each row's category and confidence, in order."""
        return await answer("predictions", _predictions, asked, request)

    @app.post("/embed", response_model=schemas.Vectors, dependencies=secured)
    async def embed(asked: schemas.Rows, request: Request) -> Response:
        """A unit vector for each row, or a zero one where no word is known."""
        return await answer("vectors", _vectors, asked, request)

    @app.post("/similar", response_model=schemas.Neighbours, dependencies=secured)
    async def similar(asked: schemas.SimilarRequest, request: Request) -> Response:
        """Each row's nearest training items."""
        return await answer("similar", _neighbours, asked, request)

    @app.get("/health")
    async def health() -> schemas.Health:
        """Needs no token."""
        return schemas.Health(status="ok", model=latest.checksum)

    return app


async def _watch(latest: Latest) -> None:
    while True:
        await asyncio.sleep(POLL_SECONDS)
        await asyncio.to_thread(latest.refresh)


def _table(model: Model, rows: list[Any]) -> Table:
    """The columns that the model reads, so that a row's answer does not depend on the others.

    A plain text is the column that counts most.
    """
    columns = model.columns
    main = next(name for name in columns.text if name not in model.optional_columns)
    names = [*columns.text, *columns.levels, columns.id or "id", *filter(None, [columns.lang])]
    keys, texts = {fold(name): name for name in names}, set(columns.text)
    cells: dict[str, list[Any]] = {name: [None] * len(rows) for name in names}
    for number, row in enumerate(rows):
        given = row.items() if isinstance(row, dict) else [(main, row)]
        own = {name: value for key, value in given if (name := keys.get(fold(key)))}
        if texts.isdisjoint(own):
            raise CatvecError(f"Row {number + 1} has no {main!r}, which is the model's text.")
        for name, value in own.items():
            cells[name][number] = value
    return Table(cells, "the request")


def _predictions(
    model: Model, data: Any, precision: float | None, **options: Any
) -> list[dict[str, Any]]:
    """A model keeps its thresholds for each precision, so that is rounded up to 0.0001."""
    precision = precision and min(math.ceil(round(precision * 1e4, 6)) / 1e4, 0.9999)
    names = [*Prediction._fields[:5], *["given", "disputed"] * options["fill"]]
    names += ["words", "neighbours", "neighbour_categories"] * options["explain"]
    return [
        {name: getattr(one, name) for name in names}
        | {"top": [{"category": label, "confidence": chance} for label, chance in one.top]}
        for one in model.predict(data, precision=precision, **options)
    ]


def _vectors(model: Model, data: Any, **options: Any) -> list[list[float]]:
    return model.embed(data, **options).astype(float).round(7).tolist()


def _neighbours(model: Model, data: Any, **options: Any) -> list[list[dict[str, Any]]]:
    return [[one._asdict() for one in own] for own in model.neighbours(data, **options)]


async def _refuse(request: Request, error: Exception) -> Response:
    reason = str(error) if isinstance(error, CatvecError) else ""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:3]))
        reason = f'{place}: {first["msg"]}. Send {{"rows": [...]}}, as /openapi.json describes.'
    return _json({"detail": reason}, 422)


def _json(content: Any, status: int = 200) -> Response:
    return Response(as_json(content), status, media_type="application/json")
