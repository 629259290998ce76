"""The hooks are in `_plugin`, so that `_pump` can run without KOTA's core."""

__all__: list[str] = []
