"""What a model is made of, its file, and the models that come with the package."""
