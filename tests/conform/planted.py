"""A float32 implementation into which one bug at a time can be planted."""

import numpy as np

import catvec_reference as reference
from catvec_reference import PAD
from catvec_reference.conform import Reference

ONE = np.float32(1)


class Planted(Reference):
    """Correct unless `bug` names one of the faults below."""

    dtype = "float32"

    def __init__(self, bug=None):
        self.bug = bug

    def loss(self, params, batch, config):
        return self.backward(params, batch, config)[0]

    def gradients(self, params, batch, config):
        return self.backward(params, batch, config)[1]

    def backward(self, params, batch, config):
        loss, grads = 0 * ONE, {name: np.zeros_like(table) for name, table in params.items()}
        for prediction in self.forward(batch, config):
            hidden = np.zeros_like(params["output"][0]).reshape(-1, config.dim)
            for table, row, share, slot in prediction.inputs:
                hidden[slot] += share * params[table][row]
            rows, signs, weights = self.terms(prediction, batch, config)
            u = params["output"][rows]
            if self.bug == "products in half precision":
                u = u.astype(np.float16).astype(np.float32)
            x = -signs * (u @ hidden.ravel())
            loss += weights @ np.logaddexp(0 * ONE, x)
            errors = -signs * weights * self.sigmoid(x)
            if self.bug == "repeated ids overwritten":
                grads["output"][rows] += np.outer(errors, hidden)
            else:
                np.add.at(grads["output"], rows, np.outer(errors, hidden))
            back = (errors @ u).reshape(hidden.shape)
            for table, row, share, slot in prediction.inputs:
                undivided = self.bug == "mean's gradient undivided"
                grads[table][row] += (1 if undivided else share) * back[slot]
            if self.bug == "padding learns" and PAD in batch.categories[prediction.text]:
                grads["category"][-1] += back[0]
        return loss, grads

    def forward(self, batch, config):
        if self.bug == "window crosses texts":
            following = np.vstack([batch.words[1:, :1], [[PAD]]])
            batch = batch._replace(
                words=np.hstack([batch.words, following]),
                weights=np.hstack([batch.weights, np.zeros(following.shape)]),
            )
        if self.bug == "reach ignored":
            batch = batch._replace(reach=np.full_like(batch.reach, config.window))
        if self.bug == "a reach of 0 taken as 1":
            batch = batch._replace(reach=np.maximum(batch.reach, 1))
        return reference.forward(batch, config)

    def terms(self, prediction, batch, config):
        """The rows, signs and weights of the prediction's logistic terms."""
        if config.output == "softmax":
            raise NotImplementedError
        if config.output == "hs":
            flip = -1 if self.bug == "branch sign flipped" else 1
            terms = [(node, flip * sign, 1) for node, sign in batch.tree.path(prediction.target)]
        else:
            if config.shared:
                draws = batch.negatives[prediction.text * config.shared[0] // len(batch.categories)]
            else:
                draws = batch.negatives[prediction.text, prediction.place]
            share = (
                1 if self.bug == "shared negatives unweighted" else config.negatives / len(draws)
            )
            if self.bug == "negative equal to target skipped":
                draws = draws[draws != prediction.target]
            terms = [(prediction.target, 1, 1), *((word, -1, share) for word in draws)]
        rows, signs, weights = np.array(terms, np.float32).T
        return rows.astype(int), signs, prediction.weight * weights

    def sigmoid(self, x):
        with np.errstate(all="ignore"):
            if self.bug == "sigmoid overflows":
                return np.exp(x) / (1 + np.exp(x))
            return 1 / (1 + np.exp(-(x.clip(-6, 6) if self.bug == "sigmoid clipped" else x)))

    def update(self, state, batch, config, optimizer, rate, scale):
        t = state.step + 1
        for name, grad in self.gradients(state.params, batch, config).items():
            rows = grad.any(1) | (self.bug == "Adam moves untouched rows")
            g, slots = grad[rows], state.optimizer[name]
            if optimizer == "adam":
                m = slots["m"][rows] = 0.9 * slots["m"][rows] + 0.1 * g
                v = slots["v"][rows] = 0.999 * slots["v"][rows] + 0.001 * g * g
                if self.bug != "Adam uncorrected":
                    m, v = m / (1 - 0.9**t), v / (1 - 0.999**t)
                outside = self.bug == "epsilon outside the root"
                g = m / (np.sqrt(v) + 1e-8 if outside else np.sqrt(v + 1e-8))
            elif optimizer == "adagrad":
                slots["a"][rows] += g * g
                g = g / np.sqrt(slots["a"][rows] + 1e-6)
            elif optimizer == "row-adagrad":
                stale = slots["a"][rows]
                slots["a"][rows] += (g * g).sum(1)
                g = (
                    g
                    / np.sqrt(stale if self.bug == "stale accumulator" else slots["a"][rows])[
                        :, None
                    ]
                )
            state.params[name][rows] -= rate * (1 if self.bug == "rate never falls" else scale) * g
        return state

    def infer(self, params, chunk, negatives, tree, config, texts, rate):
        if self.bug == "inference reuses its negatives":
            negatives = np.repeat(negatives[:1], len(negatives), 0)
        if self.bug == "inference ignores empty windows":
            config = config._replace(empty_windows=False)
        return super().infer(params, chunk, negatives, tree, config, texts, rate).astype(np.float32)

    def negatives(self, seed, counts, draws):
        power = 0.8 / 0.75 if self.bug == "noise exponent 0.8" else 1
        ids = super().negatives(seed, np.round(1000 * counts**power).astype(int), draws)
        return np.sort(ids) if self.bug == "negatives not independent" else ids

    def subsample(self, seed, words, counts, threshold):
        if self.bug != "subsampling without t/f":
            return super().subsample(seed, words, counts, threshold)
        keep = np.sqrt(threshold * counts.sum() / counts[words])
        return words[np.random.default_rng(seed).random(len(words)) < keep]

    def windows(self, seed, lengths, window, shrink):
        if self.bug == "sampled windows cross texts":
            lengths = lengths.reshape(-1, 2).sum(1)
        return super().windows(seed, lengths, window, shrink and self.bug != "windows never shrink")

    def empty_windows(self, seed, lengths, window):
        if self.bug == "windows never empty":
            return super().windows(seed, lengths, window, True)
        return super().empty_windows(seed, lengths, window)
