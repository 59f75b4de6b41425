import select
import socket
import socketserver
import threading

import pytest

from tests.support.endpoint import say

pytestmark = pytest.mark.slow


class Socks(socketserver.BaseRequestHandler):
    """A SOCKS5 proxy that joins every client to the scripted endpoint, whatever address it asks for."""

    def handle(self):
        client = self.request
        client.recv(257)
        client.sendall(b"\5\0")
        self.server.asked.append(socket.inet_ntoa(client.recv(262)[4:8]))
        client.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(("127.0.0.1", self.server.onward)) as onward:
            while data := (ready := select.select([client, onward], [], [])[0][0]).recv(65536):
                (onward if ready is client else client).sendall(data)


@pytest.mark.parametrize(
    ("format", "forced"), [("openai", ""), ("anthropic", ""), ("gemini", ""), ("anthropic", "1")]
)
def test_all_proxy_may_name_a_socks_server(place, model, format, forced):
    endpoint = model(lambda seen: say("Through the proxy."), format)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.asked, proxy.onward, proxy.daemon_threads = [], endpoint.port, True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        # 127.0.0.1 is never proxied, and the endpoint does not listen on 127.0.0.2.
        env = {name: value.replace("127.0.0.1", "127.0.0.2") for name, value in endpoint.env(format).items()}
        env |= {"ALL_PROXY": f"socks5://127.0.0.1:{proxy.server_address[1]}", "PODIUM_FORCE_LITELLM": forced}
        try:
            assert "Through the proxy." in place.podium("run", "Hello", env=env).stdout
        finally:
            proxy.shutdown()
    assert set(proxy.asked) == {"127.0.0.2"}
