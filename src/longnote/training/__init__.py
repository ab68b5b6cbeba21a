"""What the commands share for fitting models: the training loop, layers and classifiers. It needs no Ray."""
