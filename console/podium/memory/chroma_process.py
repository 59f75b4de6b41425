"""The child process that opens Chroma. It answers JSON lines until its input closes.

A damaged Chroma store can crash whoever reads it, and Chroma's imports can never be unloaded.
In a process of its own, neither touches the console.
"""

import base64
import json
import os
import shutil
import sys
from typing import Any
from urllib.parse import urlsplit

from filelock import FileLock, Timeout


class ChromaProcess:
    def open(self, name: str, url: str, token: str, wipe: bool) -> bool:
        """Open the collection. Return False if another process has its files locked."""
        if not url:
            # Two writers would corrupt Chroma's files.
            # Held here and not by the parent, so that it lasts exactly as long as the files are open.
            self._lock = FileLock(f"{name}.lock", mode=0o600)
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                return False
            if wipe and os.path.isfile(name):
                os.remove(name)
            elif wipe:
                shutil.rmtree(name, ignore_errors=True)
        import chromadb

        settings = chromadb.Settings(anonymized_telemetry=False)
        if url:
            headers = {"Authorization": f"Bearer {token}", "X-Chroma-Token": token} if token else None
            parts = urlsplit(url)
            secure = parts.scheme == "https"
            port = parts.port or (443 if secure else 80)
            client = chromadb.HttpClient(url, port, secure, headers, settings)
        else:
            client = chromadb.PersistentClient(name, settings)
        options = {"configuration": {"hnsw": {"space": "cosine"}}, "embedding_function": None}
        self._collection = client.get_or_create_collection(name, **options)
        if url and wipe:
            client.delete_collection(name)
            self._collection = client.get_or_create_collection(name, **options)
        return True

    def put(self, seqs: list[int], vectors: str) -> None:
        self._collection.upsert(ids=[str(seq) for seq in seqs], embeddings=_matrix(vectors, len(seqs)))

    def delete(self, seqs: list[int]) -> None:
        self._collection.delete(ids=[str(seq) for seq in seqs])

    def count(self) -> int:
        return int(self._collection.count())

    def nearest(self, vector: str, limit: int) -> list[int]:
        found = self._collection.query(query_embeddings=_matrix(vector, 1), n_results=limit, include=[])
        return [int(seq) for seq in found["ids"][0]]


def _matrix(text: str, rows: int) -> Any:
    import numpy as np

    return np.frombuffer(base64.b64decode(text), dtype=np.float32).reshape(rows, -1)


def main() -> None:
    os.umask(0o077)
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    process = ChromaProcess()
    for line in sys.stdin:
        method, arguments = json.loads(line)
        try:
            reply = {"result": getattr(process, method)(*arguments)}
        except Exception as error:
            reply = {"error": str(error) or type(error).__name__}
        print(json.dumps(reply), file=replies, flush=True)
    # Every answered write is already committed; tearing the interpreter down would only delay the parent.
    os._exit(0)


if __name__ == "__main__":
    main()
