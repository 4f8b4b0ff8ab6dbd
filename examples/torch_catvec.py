"""The models in PyTorch, with autograd: a second implementation for the conformance kit.

It shares no arithmetic with the reference or the core.

    pip install torch
    catvec conform examples.torch_catvec:Torch
"""

from typing import Any

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from catvec_reference import PAD, Batch

Tables = dict[str, Float[Tensor, "_rows _dim"]]


class Torch:
    """Every operation of the protocol, in float32."""

    dtype = "float32"

    def loss(self, params: dict, batch: Any, config: Any) -> float:
        return batch_loss(tensors(params), tensors(batch), config).item()

    def gradients(self, params: dict, batch: Any, config: Any) -> Tables:
        return torch.func.grad(batch_loss)(tensors(params), tensors(batch), config)

    def update(
        self, state: Any, batch: Any, config: Any, optimizer: str, rate: float, scale: float
    ) -> dict[str, Any]:
        params, slots = tensors(state.params), tensors(state.optimizer)
        for name, grad in self.gradients(state.params, batch, config).items():
            descend(params[name], slots[name], grad, optimizer, rate * scale, state.step + 1)
        return {"params": params, "optimizer": slots}

    def infer(
        self,
        params: dict,
        chunk: Any,
        negatives: Int[np.ndarray, "iterations draws"],
        tree: Any,
        config: Any,
        texts: int,
        rate: float,
    ) -> Float[Tensor, "texts vector"]:
        reach = np.full_like(chunk.words, config.window)
        batch = Batch(*chunk, reach, None, tree)._replace(categories=chunk.entity[:, None])
        own = {name: torch.zeros(texts, config.dim) for name in ("entity", "category")}
        own = {name: rows for name, rows in own.items() if name in params}
        slots = {name: {"a": torch.ones(texts)} for name in own}
        for done, draws in enumerate(negatives):
            batch = batch._replace(negatives=draws if config.output == "softmax" else draws[None])
            if config.empty_windows:
                batch = batch._replace(reach=np.full_like(reach, done % (config.window + 1)))
            grads = torch.func.grad(batch_loss)(tensors(params) | own, tensors(batch), config)
            falling = rate * (1 - done / len(negatives))
            for name, rows in own.items():
                descend(rows, slots[name], grads[name], "row-adagrad", falling, done + 1)
        parts = torch.stack(list(own.values()), 1)
        return parts.flatten(1) if config.pooling == "concat" else parts.sum(1)

    def negatives(
        self, seed: int, counts: Int[np.ndarray, " words"], draws: int
    ) -> Int[Tensor, " draws"]:
        generator = torch.Generator().manual_seed(seed)
        return torch.multinomial(tensors(counts) ** 0.75, draws, True, generator=generator)

    def subsample(
        self,
        seed: int,
        words: Int[np.ndarray, " tokens"],
        counts: Int[np.ndarray, " words"],
        threshold: float,
    ) -> Int[Tensor, " kept"]:
        ids = tensors(words)
        ratio = threshold * counts.sum() / tensors(counts)[ids]
        draws = torch.rand(len(ids), generator=torch.Generator().manual_seed(seed))
        return ids[draws < ratio.sqrt() + ratio]

    def windows(
        self, seed: int, lengths: Int[np.ndarray, " texts"], window: int, shrink: bool
    ) -> Int[Tensor, "pairs 2"]:
        return pairs(seed, lengths, window, 1 if shrink else window)

    def empty_windows(
        self, seed: int, lengths: Int[np.ndarray, " texts"], window: int
    ) -> Int[Tensor, "pairs 2"]:
        return pairs(seed, lengths, window, 0)


def pairs(
    seed: int, lengths: Int[np.ndarray, " texts"], window: int, shortest: int
) -> Int[Tensor, "pairs 2"]:
    """Each centre with each of its contexts, for reaches from `shortest` to `window`."""
    text = torch.repeat_interleave(tensors(lengths))
    generator = torch.Generator().manual_seed(seed)
    reach = torch.randint(shortest, window + 1, text.shape, generator=generator)
    same = around(text[None], reach[None], window)[0] == text[:, None]
    centre, slot = same.nonzero().T
    return torch.stack([centre, centre + offsets(window)[slot]], 1)


def batch_loss(params: Tables, batch: Any, config: Any) -> Float[Tensor, ""]:
    """The loss of every (text, place, hidden vector), weighted and summed."""
    hidden, targets, weights = forward(params, batch, config)
    logits = hidden @ params["output"].T
    targets = targets.where(targets != PAD, 0)
    true = logits.take_along_dim(targets[..., None, None], -1)[..., 0]
    if config.output == "neg":
        draws = batch.negatives
        if draws.ndim == 2:
            draws = draws.repeat_interleave(len(targets) // len(draws), 0)[:, None]
        noise = logsigmoid(-logits.take_along_dim(draws[:, :, None], -1)).mean(-1)
        losses = -logsigmoid(true) - config.negatives * noise
    elif config.output == "hs":
        nodes, signs = (part[targets][:, :, None] for part in batch.tree)
        along = logits.take_along_dim(nodes.where(nodes != PAD, 0), -1)
        losses = -(logsigmoid(signs * along) * signs.abs()).sum(-1)
    else:
        rivals = rival_mask(batch, config, logits.shape[-1])[:, :, None]
        true = true[..., None] - config.margin
        losses = -torch.cat([true, logits.where(rivals, -torch.inf)], -1).log_softmax(-1)[..., 0]
    return (weights * losses).sum()


def forward(
    params: Tables, batch: Any, config: Any
) -> tuple[
    Float[Tensor, "texts places vectors hidden"],
    Int[Tensor, "texts places"],
    Float[Tensor, "texts places vectors"],
]:
    """The hidden vectors that predict each place's target, and how much each counts."""
    member = batch.categories != PAD
    shares = member / member.sum(1, keepdim=True).clamp(min=1)
    if config.model == "classifier":
        strips = (rows(params["word"], batch.words) * batch.weights[..., None]).sum(1)
        hidden = (torch.arange(len(shares))[:, None] == batch.entity).float() @ strips
        weights = shares * batch.importance[:, None]
        hidden = hidden[:, None, None].expand(*shares.shape, 1, -1)
        return hidden, batch.categories, weights[..., None]

    weights = (batch.weights * batch.importance[:, None] * (batch.words != PAD))[..., None]
    context = around(batch.words, batch.reach, config.window)
    if config.model == "skipgram":
        return rows(params["word"], context), batch.words, weights * (context != PAD)

    parts, count = [], torch.zeros(batch.words.shape)
    if "entity" in params:
        parts.append(rows(params["entity"], batch.entity)[:, None])
        count = count + (batch.entity != PAD)[:, None]
    if "category" in params:
        parts.append(shares[:, None] @ rows(params["category"], batch.categories))
        count = count + member.any(1, keepdim=True)
    if "word" in params:
        parts += rows(params["word"], context).unbind(2)
        count = count + (context != PAD).sum(2)
        weights = weights * (count > 0)[..., None]
    stacked = torch.stack([part.expand(*count.shape, -1) for part in parts], 2)
    hidden = stacked.flatten(2) if config.pooling == "concat" else stacked.sum(2)
    if config.pooling == "mean":
        hidden = hidden / count.clamp(min=1)[..., None]
    return hidden[:, :, None], batch.words, weights


def rival_mask(batch: Any, config: Any, count: int) -> Bool[Tensor, "texts #places count"]:
    """The candidates, less the targets that are predicted together."""
    every = torch.arange(count)
    barred = (batch.categories if config.model == "classifier" else batch.words)[..., None] == every
    if not config.model.endswith(("dm", "cbow")):
        barred = barred.any(1, keepdim=True)
    return torch.isin(every, batch.negatives) & ~barred


def descend(
    table: Float[Tensor, "rows dim"],
    slots: dict[str, Float[Tensor, "rows ..."]],
    grad: Float[Tensor, "rows dim"],
    optimizer: str,
    rate: float,
    t: int,
) -> None:
    """Update in place the rows that have a gradient."""
    touched = grad.any(1)
    g = grad[touched]
    if optimizer == "row-adagrad":
        slots["a"][touched] += g.square().sum(1)
        g = g * slots["a"][touched, None].rsqrt()
    elif optimizer == "adagrad":
        slots["a"][touched] += g.square()
        g = g * (slots["a"][touched] + 1e-6).rsqrt()
    elif optimizer == "adam":
        m = slots["m"][touched] = slots["m"][touched].lerp(g, 0.1)
        v = slots["v"][touched] = slots["v"][touched].lerp(g.square(), 0.001)
        g = m / (1 - 0.9**t) * (v / (1 - 0.999**t) + 1e-8).rsqrt()
    elif optimizer != "sgd":
        raise NotImplementedError(optimizer)
    table[touched] -= rate * g


def offsets(window: int) -> Int[Tensor, " slots"]:
    return torch.tensor([offset for offset in range(-window, window + 1) if offset])


def around(
    ids: Int[Tensor, "texts places"], reach: Int[Tensor, "texts places"], window: int
) -> Int[Tensor, "texts places slots"]:
    """The ids on either side of each place, with `PAD` out of reach."""
    near = pad(ids, (window, window), value=PAD).unfold(1, 2 * window + 1, 1)
    return near[..., offsets(window) + window].where(offsets(window).abs() <= reach[..., None], PAD)


def rows(table: Float[Tensor, "rows dim"], ids: Int[Tensor, "*ids"]) -> Float[Tensor, "*ids dim"]:
    """The rows of `ids`, and zeros for `PAD`."""
    return table[ids.where(ids != PAD, 0)] * (ids != PAD)[..., None]


def tensors(value: Any) -> Any:
    """A copy of nested arrays as tensors."""
    if isinstance(value, dict):
        return {key: tensors(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return type(value)(*map(tensors, value))
    if isinstance(value, np.ndarray):
        return torch.tensor(value, dtype=torch.long if value.dtype.kind == "i" else torch.float32)
    return value
