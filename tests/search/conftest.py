from tests.memory.conftest import home, memory, model, open_memory, plain, reports  # noqa: F401
