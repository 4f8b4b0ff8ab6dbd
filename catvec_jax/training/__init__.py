"""From a corpus to trained members: batches, the loop, validation and updates."""
