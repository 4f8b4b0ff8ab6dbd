"""One model for English and Japanese. They share the categories, and nothing is translated."""

from pathlib import Path

import catvec_jax

HERE = Path(__file__).parent

model = catvec_jax.train(HERE / "catalogue.csv", lang="lang", model="cv-dbow-neg", validation=0)

titles = {"en": "non-stick frying pan, 28 cm", "ja": "IH対応 フライパン 26cm"}
for lang, title in titles.items():
    (prediction,) = model.predict(title, langs=lang)
    print(f"{title}: {prediction.category}")

# A table brings each row's language in the column that training used.
print(f"Accuracy on new items: {model.evaluate(HERE / 'new-items.csv').accuracy:.2f}")
