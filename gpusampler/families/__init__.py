"""The models, a folder a family, each with its inputs, model, moves and predictions."""
