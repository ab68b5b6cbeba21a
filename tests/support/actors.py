import ray.data


def encode_with(actor, monkeypatch):
    """Have Ray Data run this subclass of the encoding actor."""
    original = ray.data.Dataset.map
    monkeypatch.setattr(
        ray.data.Dataset, "map", lambda dataset, _, **options: original(dataset, actor, **options)
    )
