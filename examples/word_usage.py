"""Find the word that two forums use in different senses."""

import random

from catvec_jax.analysis import word_usage

TOPICS = {
    "pets": ["hamster", "cage", "cheese", "whiskers", "tail", "rabbit", "straw", "fur"],
    "desks": ["keyboard", "cursor", "click", "screen", "cable", "laptop", "scroll", "usb"],
    "money": ["price", "cheap", "refund", "euros", "discount", "invoice", "cost", "sale"],
    "post": ["parcel", "courier", "delivery", "stamp", "address", "box", "tracking", "van"],
}

# Generated posts. Both forums talk about every topic, and differ only in where `mouse` turns up.
rng = random.Random(0)
posts = []
for forum, home in [("pet owners", "pets"), ("office workers", "desks")]:
    for _ in range(1000):
        topic = rng.choice(list(TOPICS))
        words = rng.choices(TOPICS[topic] + ["mouse"] * (topic == home), k=12)
        posts.append({"text": " ".join(words), "category": forum})

usage = word_usage(posts, dim=32)
found = usage.ambiguous[0]
print(f"{found.word}: cosine {found.cosine:.2f}, where noise alone gives {found.control:.2f}")
for sense in (found.first, found.second):
    print(f"  among {sense.category}:", *sense.context[:5])
