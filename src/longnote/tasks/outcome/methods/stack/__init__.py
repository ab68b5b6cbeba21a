"""The `stack` method: several tuned models, combined on their out-of-fold predictions."""
