from longnote.io import cache
from longnote.io.storage import Location


def test_a_trial_is_not_reused_after_an_upgrade_of_a_library_that_computed_it(tmp_path, monkeypatch):
    def entries():
        folder = cache.Cache(Location.parse(tmp_path))
        return [
            folder.entry("outcome", {}, used) for used in (cache.TRIAL_LIBRARIES, cache.NETWORK_LIBRARIES)
        ]

    before, real = entries(), cache.library_version
    monkeypatch.setattr(cache, "library_version", lambda name: "99" if name == "xgboost" else real(name))
    assert [new == old for new, old in zip(entries(), before, strict=True)] == [False, True]
