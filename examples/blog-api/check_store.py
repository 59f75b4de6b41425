import tempfile
import unittest
from pathlib import Path

from store import Store


class StoreTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = str(Path(folder.name) / "blog.db")
        self.store = Store(self.path)

    def test_posts_are_kept_in_the_file_in_order(self) -> None:
        first, second = self.store.add("It's here", "one"), self.store.add("第二", "two")
        self.assertEqual(first, {"id": 1, "title": "It's here", "body": "one"})
        self.assertEqual(Store(self.path).all(), [first, second])
        self.assertEqual(self.store.get(2), second)

    def test_a_removed_post_is_gone_and_its_id_is_not_used_again(self) -> None:
        self.store.add("First", "")
        self.assertEqual([self.store.remove(1), self.store.remove(1)], [True, False])
        self.assertIsNone(self.store.get(1))
        self.assertEqual(self.store.add("Second", "")["id"], 2)
