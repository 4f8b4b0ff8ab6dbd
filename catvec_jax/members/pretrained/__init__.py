"""The pretrained member: a BERT encoder from the hub, and what is learnt over its vectors."""
