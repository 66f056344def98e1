"""Which names a plug-in may take."""

from importlib.metadata import EntryPoint

from vecbackends import registry


def test_a_plug_in_takes_any_name_but_a_built_in_one(monkeypatch):
    points = [EntryPoint(name, "mine:BACKEND", registry.ENTRY_POINT_GROUP) for name in ("mine", "dummy")]
    monkeypatch.setattr(registry, "entry_points", lambda group: points)
    found = registry.locations.__wrapped__()
    assert (found["mine"], found["dummy"]) == ("mine:BACKEND", "vecbackends.adapters.dummy:BACKEND")
