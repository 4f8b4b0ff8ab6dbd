"""What requests and answers hold. OpenAPI is made from these."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from catvec_jax.files.cells import Label

MAX_ROWS, MAX_TOP = 1_000, 100

Top = Annotated[int, Field(ge=1, le=MAX_TOP)]


class Rows(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    rows: list[str | dict[str, Any] | None] = Field(
        max_length=MAX_ROWS,
        description="Each is a text, or an object with the columns that the model was trained on.",
        examples=[["usb-c cable 2 m", {"text": "iron frying pan"}]],
    )
    lang: str | None = Field(None, description="Of every row, for a model trained with --lang.")


class PredictRequest(Rows):
    top: Top = Field(1, description="How many categories to rank.")
    level: int | None = Field(None, ge=1, le=32, description="Answer at this level of the tree.")
    precision: float | None = Field(
        None, gt=0, lt=1, description="Answer only where held-out rows support this precision."
    )
    threshold: float | None = Field(
        None, gt=0, le=1, description="Name every category with at least this chance."
    )
    explain: bool = Field(False, description="Add the deciding words and the nearest items.")
    fill: bool = Field(False, description="Keep a row's own category, and say if it looks wrong.")


class SimilarRequest(Rows):
    top: Top = Field(10, description="How many training items to give.")


class Ranked(BaseModel):
    category: Label
    confidence: float


class Prediction(BaseModel):
    """The fields after `fallback` come only with `explain` or `fill`."""

    category: Label | None
    confidence: float
    top: list[Ranked]
    categories: list[Label]
    fallback: bool
    words: list[str] | None = None
    neighbours: list[str] | None = None
    neighbour_categories: list[list[Label]] | None = None
    given: bool = False
    disputed: Label | None = None


class Neighbour(BaseModel):
    id: str
    cosine: float
    categories: list[Label]


class Predictions(BaseModel):
    predictions: list[Prediction]


class Vectors(BaseModel):
    vectors: list[list[float]]


class Neighbours(BaseModel):
    similar: list[list[Neighbour]]


class Health(BaseModel):
    status: str
    model: str = Field(description="A checksum of the model that answers now.")


class Problem(BaseModel):
    detail: str
