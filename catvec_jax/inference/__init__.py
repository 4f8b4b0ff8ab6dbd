"""Using a trained model: ranking, confidence, prediction, evaluation and similarity."""
