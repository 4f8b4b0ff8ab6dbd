"""The peers that use a pretrained encoder, through PyTorch.

`python -m benchmarks.encoder_peers ENCODER TRAIN TEST FOLDER` fine-tunes, and prints JSON.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.datasets import column, read
from catvec_jax.members.pretrained.hub import NAMED

SETS = {
    "bestbuy": "english",
    "bigbasket": "english",
    "banking77": "english",
    "mwpd-gpc": "english",
    "massive-en-ja": "multilingual",
}
"""Each set's encoder. Nothing was tuned on the last two."""
SETFIT_STEPS = 100


def sentence_transformer(encoder: str) -> Any:
    """The multilingual one's 96 million word weights do not learn, which spares most of a step."""
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(NAMED[encoder][0], revision=NAMED[encoder][1], device="cpu")
    model[0].auto_model.get_input_embeddings().weight.requires_grad = encoder == "english"
    return model


def regression(train: np.ndarray, labels: list[str], test: np.ndarray) -> np.ndarray:
    """A softmax regression on unit vectors. Of 1, 10 and 100, C = 100 validates best."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=100, max_iter=200).fit(train, labels).predict(test)


def setfit(
    encoder: str, texts: list[str], labels: list[str], test: list[str], folder: Path
) -> np.ndarray:
    """SetFit's body, on 16 pairs a step, under the frozen encoder's regression."""
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel(model_body=sentence_transformer(encoder))
    classes = np.unique(labels, return_inverse=True)[1].tolist()
    arguments = TrainingArguments(
        output_dir=str(folder),
        max_steps=SETFIT_STEPS,
        max_length=32,
        report_to="none",
        save_strategy="no",
        show_progress_bar=False,
    )
    rows = Dataset.from_dict({"text": texts, "label": classes})
    Trainer(model, arguments, train_dataset=rows).train_embeddings(texts, classes, args=arguments)
    train, asked = (
        model.model_body.encode(part, normalize_embeddings=True) for part in (texts, test)
    )
    return regression(train, labels, asked)


def finetuned(encoder: str, texts: list[str], labels: list[str], folder: Path) -> Any:
    """Mean pooling under a linear head: AdamW at 1e-4 (3e-3 for the head) with a linear schedule,
    32 texts a step, 5 epochs. Returns a function from texts to labels."""
    import torch

    torch.manual_seed(0)
    body, (names, classes) = (
        sentence_transformer(encoder)[0],
        np.unique(labels, return_inverse=True),
    )
    head = torch.nn.Linear(body.auto_model.config.hidden_size, len(names))

    def logits(some: list[str]) -> Any:
        batch = body.tokenizer(
            some, padding=True, truncation=True, max_length=128, return_tensors="pt"
        )
        states, mask = (
            body.auto_model(**batch).last_hidden_state,
            batch["attention_mask"][..., None],
        )
        return head((states * mask).sum(1) / mask.sum(1))

    groups = [{"params": body.parameters(), "lr": 1e-4}, {"params": head.parameters(), "lr": 3e-3}]
    optimizer, steps = torch.optim.AdamW(groups, fused=True), 5 * -(-len(texts) // 32)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda n: min(10 * (n + 1) / steps, (1 - n / steps) / 0.9)
    )
    body.train()
    for _ in range(5):
        for rows in torch.randperm(len(texts)).split(32):
            wanted = torch.tensor(classes[rows.numpy()])
            torch.nn.functional.cross_entropy(logits([texts[r] for r in rows]), wanted).backward()
            optimizer.step(), schedule.step(), optimizer.zero_grad()
    body.eval()
    torch.save([body.state_dict(), head.state_dict()], folder / "model.pt")

    @torch.no_grad()
    def predict(asked: list[str]) -> np.ndarray:
        order, best = np.argsort(list(map(len, asked))), np.zeros(len(asked), int)
        for rows in np.array_split(order, len(order) // 64 + 1):
            best[rows] = logits([asked[r] for r in rows]).argmax(1)
        return names[best]

    return predict


def main(encoder: str, train: str, test: str, folder: str) -> None:
    """The times run from the start of the program to the saved model."""
    began, rows, asked = time.perf_counter(), read(Path(train)), read(Path(test))
    predict = finetuned(encoder, column(rows, "text"), column(rows, "category"), Path(folder))
    times = {"seconds": time.perf_counter() - began, "processor": time.process_time()}
    right = predict(column(asked, "text")) == column(asked, "category")
    print(json.dumps(times | {"accuracy": right.mean()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
