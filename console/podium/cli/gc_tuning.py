"""How often Python's cycle collector runs in Podium's process."""

import gc


def collect_less_often() -> None:
    """A full collection walks every loaded library and stops all work for 100 ms or more.

    By default one comes after some 85,000 new objects, which is several times in one wide plan.
    The younger generations stay small, so that collecting them never delays a key.
    """
    gc.set_threshold(1_000, 5, 400)
