"""How often Python's cycle collector runs in Podium's process."""

import gc


def collect_less_often() -> None:
    """A full collection walks every loaded library and stops all work for 100 ms or more.

    By default one comes after some 85,000 new objects, which is several times in one wide plan.
    """
    gc.set_threshold(5_000, 10, 100)
