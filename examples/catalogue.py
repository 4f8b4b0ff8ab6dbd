"""Learn a small catalogue, file new products, and write a report to the current folder."""

from pathlib import Path

import catvec_jax
from catvec_jax.analysis import find_keywords, write_report

HERE = Path(__file__).parent

model = catvec_jax.train(HERE / "catalogue.csv")
print(model.evaluate(HERE / "new-items.csv"))

titles = ["stainless steel chef's knife, 20 cm", "wireless noise-cancelling headphones"]
for title, prediction in zip(titles, model.predict(titles), strict=True):
    print(f"{title}: {prediction.category} ({prediction.confidence:.0%})")

for category, rows, words in find_keywords(HERE / "catalogue.csv", level=1, top=5):
    print(f"{category}, {rows} rows: {', '.join(words)}")

write_report(model, "report.html", HERE / "new-items.csv", title="Example catalogue")
print("Wrote report.html")
