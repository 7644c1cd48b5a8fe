"""networkx, imported when it is first used. That takes 0.15 s, and a cached answer builds no graph."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["nx"]

if TYPE_CHECKING:
    import networkx as nx
else:

    class _OnDemand:
        def __getattr__(self, name):
            setattr(self, name, found := getattr(import_module("networkx"), name))
            return found

    nx = _OnDemand()
