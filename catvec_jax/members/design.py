"""What a member keeps of its model and its loss. A user's function is code, and is never saved."""

from dataclasses import dataclass, field, replace
from typing import Any

from catvec_jax import core
from catvec_jax.errors import CatvecError
from catvec_jax.members.forks import require_jax
from catvec_jax.settings import Custom

OWN = "custom"
"""Stands for a function that equals no built-in one."""
_SETTINGS = ("dim", "pooling", "window", "empty_windows", "negatives", "margin")


@dataclass(frozen=True, repr=False)
class Design:
    """The fields of `core.Config` that inference needs, and what the tables' rows stand for."""

    model: str
    output: str
    dim: int
    pooling: str = "sum"
    window: int = 5
    empty_windows: bool = False
    negatives: int = 5
    margin: float = 0.0
    rows: dict[str, str] = field(default_factory=dict)
    """For each parameter: `words`, `entities`, `categories`, `nodes`, `fixed` or `dense`."""
    nodes: list[str] = field(default_factory=list)
    """The paths of the category tree's nodes, by id. Empty for a built-in model."""
    summed: bool = True
    """Whether an item's vector is a sum of rows: entity plus category, or else its words'.
    Otherwise it is the hidden vector."""
    fingerprint: list[float] = field(default_factory=list)
    """Of a user's functions. Format 1 has none."""
    functions: tuple[Any, Any] | None = field(default=None, metadata={"saved": False})

    @classmethod
    def of(cls, config: core.Config, nodes: list[str]) -> Design:
        config = _plain(config)
        model, output = builtin_names(config)
        by_words = config.architecture.predicts == "words" and not config.architecture.own
        return cls(
            model or OWN,
            output or OWN,
            **{name: getattr(config, name) for name in _SETTINGS},
            rows=row_kinds(config),
            nodes=nodes,
            summed=bool(model or by_words or core.builtin_equivalent(config)[0]),
            fingerprint=[] if model and output else core.fingerprint(config).tolist(),
            functions=(config.model, config.output),
        )

    def tables_of(self, kind: str) -> list[str]:
        return [name for name, rows in self.rows.items() if rows == kind]

    def recipe(self, name: str) -> Custom:
        if self.functions is None and OWN in (self.model, self.output):
            raise CatvecError(
                f"The member {name!r} was trained with your own function, which a model does "
                f"not store. Load it in Python: load(path, members=[Custom({name!r}, ...)])."
            )
        return Custom(name, *self.functions or (self.model, self.output))

    def config(self, name: str) -> core.Config:
        recipe = self.recipe(name)
        return recipe_config(recipe, **{one: getattr(self, one) for one in _SETTINGS})

    def continued(self, config: core.Config) -> core.Config:
        """For an update, with the settings that a user's own loop can choose and `train` cannot."""
        return replace(config, empty_windows=self.empty_windows, margin=self.margin)

    def with_functions(self, recipe: Custom) -> Design:
        """With the functions that it was trained with. Others are refused, if that can be told."""
        require_jax(f"Checking the functions of {recipe.name}")
        config = replace(self, functions=(recipe.model, recipe.output)).config(recipe.name)
        same = row_kinds(config) == self.rows
        if same and self.fingerprint:
            same = core.same_fingerprint(core.fingerprint(config), self.fingerprint)
        elif same and OWN not in (self.model, self.output):
            same = behaves_as(config, self.model, self.output)
        if not same:
            raise CatvecError(
                f"The member {recipe.name!r} was trained with another model or loss than the one "
                f"that is given now (model: {self.model}, output: {self.output}). Give the "
                "functions that it was trained with, or train it again."
            )
        return replace(self, functions=(config.model, config.output))


def recipe_config(recipe: Custom, **settings: Any) -> core.Config:
    """With no `output`, words are predicted by negative sampling and categories by the softmax."""
    config = core.Config(recipe.model, **settings)
    usual = "softmax" if config.architecture.predicts == "categories" else "neg"
    return replace(config, output=recipe.output or usual)


def builtin_names(config: core.Config) -> tuple[str | None, str | None]:
    """The names that can stand in for the config's model and loss, which then need no code."""
    if isinstance(config.model, str) and isinstance(config.output, str):
        return config.model, config.output
    (model, output), own, layer = (
        core.builtin_equivalent(_plain(config)),
        config.architecture,
        config.output_layer,
    )
    if model and (own.tables or own.dense or own.windows != core.MODELS[model].windows):
        model = None
    return model, None if layer.tables or layer.dense else output


def behaves_as(config: core.Config, model: Any, output: str) -> bool:
    """Whether the config's functions give the numbers of these built-in ones, however written."""
    if builtin_names(config) == (model, output):
        return True
    own, builtin = _plain(config), replace(_plain(config), model=model, output=output)
    alike = row_kinds(own) == row_kinds(builtin)
    return alike and core.same_fingerprint(core.fingerprint(own), core.fingerprint(builtin))


def row_kinds(config: core.Config) -> dict[str, str]:
    def kind(part: core.Table | core.Dense) -> str:
        if isinstance(part, core.Dense):
            return "dense"
        return part.rows if isinstance(part.rows, str) else "fixed"

    return {name: kind(part) for name, part in core.parameters(config).items()}


def _plain(config: core.Config) -> core.Config:
    """Without the settings of sampling and speed."""
    settings = {name: getattr(config, name) for name in _SETTINGS}
    return core.Config(config.model, config.output, **settings)
