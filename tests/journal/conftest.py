from tests.safety.conftest import launcher

__all__ = ["launcher"]
