"""Endpoints behind TLS, with a certificate made for the test."""

import datetime
import ipaddress
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from podium.models.errors import ModelError
from tests.models.test_replies import both_adapters, everywhere

ADDRESSES = {
    "OPENAI_BASE_URL": "https://127.0.0.1:{port}/v1",
    "ANTHROPIC_API_BASE": "https://127.0.0.1:{port}",
    "GEMINI_API_BASE": "https://127.0.0.1:{port}/v1beta",
}


@pytest.fixture
def secure(rig, tmp_path, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)

    def build(via, *, trusted=True, address="127.0.0.1"):
        key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
        name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
            .add_extension(
                x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]), False
            )
            .sign(key, hashes.SHA256())
        )
        pem, path = serialization.Encoding.PEM, tmp_path / "server.pem"
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        path.write_bytes(certificate.public_bytes(pem) + private)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(path)
        return rig(
            ["Hi"], via, tls=context, env=ADDRESSES | ({"SSL_CERT_FILE": str(path)} if trusted else {})
        )

    return build


@everywhere
async def test_an_authority_that_the_user_names_is_trusted(secure, via):
    it = secure(via)
    assert (await it.ask()).message.content == "Hi"
    assert "ssl_verify" not in it.endpoint.requests[0].body


@everywhere
async def test_an_unknown_authority_is_sent_nothing_and_not_tried_again(secure, via):
    it = secure(via, trusted=False)
    with pytest.raises(ModelError, match=r"not trusted \(self.signed certificate\).*SSL_CERT_FILE"):
        await it.ask()
    assert not it.endpoint.requests and not it.status


@both_adapters
async def test_a_certificate_for_another_host_is_refused(secure, via):
    with pytest.raises(ModelError, match=r"not trusted.*mismatch"):
        await secure(via, address="127.0.0.2").ask()


@both_adapters
async def test_https_to_a_plain_server(rig, via):
    with pytest.raises(ModelError, match=r"does not speak HTTPS.*http://"):
        await rig([], via, env=ADDRESSES).ask()


@pytest.mark.parametrize("path", [__file__, __file__ + ".missing"], ids=["not PEM", "missing"])
async def test_a_useless_file_of_authorities_is_named(rig, path):
    it = rig([], env=ADDRESSES | {"SSL_CERT_FILE": path})
    with pytest.raises(ModelError, match="SSL_CERT_FILE names"):
        await it.models.check(it.model)
