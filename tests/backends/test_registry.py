"""Which names a plug-in may take."""

from importlib.metadata import EntryPoint

from vecbackends import registry


def test_a_plug_in_keeps_a_name_that_became_built_in_later(monkeypatch):
    points = [EntryPoint(name, "mine:BACKEND", registry.ENTRY_POINT_GROUP) for name in ("threads", "dummy")]
    monkeypatch.setattr(registry, "entry_points", lambda group: points)
    found = registry.locations.__wrapped__()
    assert (found["threads"], found["dummy"]) == ("mine:BACKEND", "vecbackends.adapters.dummy:BACKEND")
