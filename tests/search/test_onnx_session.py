import numpy as np
import pytest

from podium.search import embedder_download
from podium.search.embedder import DEFAULT
from podium.search.encoders import OnnxEncoder

pytestmark = pytest.mark.slow


def test_the_cached_copy_gives_the_models_own_vectors_and_is_replaced_when_damaged(place, tmp_path):
    if not embedder_download.cached(DEFAULT, place.env):
        embedder_download.download(DEFAULT, place.env)
    folder = embedder_download.cached(DEFAULT, place.env)

    def vectors(cache):
        return OnnxEncoder(folder, embedder_download.model_file(folder), cache).encode(["Refund an order"])[0]

    own = vectors(place.write("not-a-folder", ""))
    assert np.array_equal(vectors(tmp_path), own)
    (weights,) = tmp_path.glob("embedders/*/weights")
    size = weights.stat().st_size
    weights.write_bytes(b"cut short")
    for _ in range(2):
        assert np.array_equal(vectors(tmp_path), own)
    assert weights.stat().st_size == size
