"""The models that predict an outcome."""
