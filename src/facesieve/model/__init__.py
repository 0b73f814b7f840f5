"""The parts of a model, the model file, and the models that come with the package."""
