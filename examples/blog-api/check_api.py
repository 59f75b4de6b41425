import json
import tempfile
import threading
import unittest
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from api import make_server
from store import Store


class ApiTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.server = make_server(Store(str(Path(folder.name) / "blog.db")))
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)

    def send(self, method: str, path: str, body: str = "") -> tuple[int, Any]:
        with closing(HTTPConnection("127.0.0.1", self.server.server_port, timeout=30)) as connection:
            connection.request(method, path, body.encode() or None)
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read() or "null")

    def test_a_post_is_created_listed_read_and_deleted(self) -> None:
        post = {"id": 1, "title": "Hello", "body": "World"}
        self.assertEqual(self.send("POST", "/posts", '{"title": "Hello", "body": "World"}'), (201, post))
        self.assertEqual(self.send("GET", "/posts"), (200, [post]))
        self.assertEqual(self.send("GET", "/posts/1"), (200, post))
        self.assertEqual(self.send("DELETE", "/posts/1"), (204, None))
        self.assertEqual(self.send("GET", "/posts"), (200, []))

    def test_a_bad_post_is_refused(self) -> None:
        for body in ("not json", "[]", '{"body": "x"}', '{"title": " ", "body": "x"}'):
            status, reply = self.send("POST", "/posts", body)
            self.assertEqual(status, 400, body)
            self.assertIn("error", reply)

    def test_what_is_missing_is_404(self) -> None:
        for method, path in (("GET", "/posts/7"), ("DELETE", "/posts/7"), ("GET", "/posts/x"), ("GET", "/")):
            self.assertEqual(self.send(method, path)[0], 404, path)
