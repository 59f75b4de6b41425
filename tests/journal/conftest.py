from tests.drivers.safety.conftest import launcher

__all__ = ["launcher"]
