"""From who follows whom to communities, and from a newcomer's words to their community."""

import random

import catvec_jax
from catvec_jax.analysis import find_communities

INTERESTS = [
    ["sourdough", "oven", "flour", "crust", "yeast", "knead"],
    ["saddle", "gears", "climb", "tyre", "pedal", "helmet"],
    ["telescope", "nebula", "orbit", "comet", "lens", "eclipse"],
]
CHATTER = ["today", "really", "my", "new", "the", "great", "again", "weekend"]

# Generated users: each follows six who share an interest and one stranger, and posts about it.
rng = random.Random(0)
users, follows = [], []
for user in range(150):
    words = rng.choices(INTERESTS[user % 3], k=4) + rng.choices(CHATTER, k=8)
    users.append({"id": user, "text": " ".join(words)})
    friends = [*rng.sample(range(user % 3, 150, 3), 6), rng.randrange(150)]
    follows += [(user, friend) for friend in friends]

found = find_communities(follows, users, balance=True, top=4)
for community in found.communities:
    print(f"Community {community.community}, {community.size} users:", *community.keywords)

model = catvec_jax.train(users, found.labels, model="cv-dbow-neg", dim=32, validation=0)
(prediction,) = model.predict("saw the comet through my new telescope")
print(f"The newcomer belongs in community {prediction.category}")
