import io

import fsspec
import pytest
from etils.epath import backend, gpath

from jaxdgp.storage.locks import Lease


class Bucket(fsspec.AbstractFileSystem):
    """An object store in memory: flat names, no folders of their own, no rename, no append."""

    protocol = "gs"
    cachable = False

    def __init__(self):
        super().__init__()
        self.objects = {}

    def ls(self, path, detail=True, **kwargs):
        path, found = self._strip_protocol(path), {}
        for name, data in list(self.objects.items()):
            if name == path:
                found[name] = {"name": name, "type": "file", "size": len(data)}
            elif name.startswith(f"{path}/"):
                child = f"{path}/{name[len(path) + 1 :].split('/')[0]}"
                kind = "file" if child == name else "directory"
                found[child] = {"name": child, "type": kind, "size": len(data)}
        if not found:
            raise FileNotFoundError(path)
        return list(found.values()) if detail else list(found)

    def info(self, path, **kwargs):
        first, path = self.ls(path)[0], self._strip_protocol(path)
        return first if first["name"] == path else {"name": path, "type": "directory", "size": 0}

    def _open(self, path, mode="rb", **kwargs):
        objects = self.objects
        if mode == "rb":
            if path not in objects:
                raise FileNotFoundError(path)
            return io.BytesIO(objects[path])
        assert mode == "wb"

        class Upload(io.BytesIO):
            def close(self):
                if not self.closed:
                    objects[path] = self.getvalue()
                super().close()

        return Upload()

    def _rm(self, path):
        self.objects.pop(self._strip_protocol(path), None)

    def mv(self, *arguments, **kwargs):
        pytest.fail("A bucket cannot rename.")


@pytest.fixture
def bucket(monkeypatch):
    """Serves every gs:// address from memory, with leases that run a hundred times as fast."""
    store = Bucket()
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setattr(type(backend.fsspec_backend), "_get_filesystem", lambda *_: store)
    for name in ("RENEWAL", "EXPIRY", "SETTLE"):
        monkeypatch.setattr(Lease, name, getattr(Lease, name) / 100)
    return store
