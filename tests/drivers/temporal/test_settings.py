"""The variables, what is said when they are wrong, and the trial cluster's command."""

import asyncio
import importlib.util
import json
import shlex
import shutil
import signal
import socket
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from podium.core.errors import UsageError
from podium.drivers.temporal.dev_cluster import DevCluster, read_settings
from podium.journal.factory import Cluster
from tests.support import cluster

PASSWORD = "hunter2-s3cret"
THREE = {"PODIUM_TEMPORAL": "127.0.0.1:1", "PODIUM_DATABASE_URL": "postgresql://x", "PODIUM_CHROMA_URL": "x"}


def slow(test):
    return pytest.mark.slow(pytest.mark.timeout(1200)(test))


@pytest.fixture
def dead_port():
    """Ours, with nothing listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


async def refusal(place):
    with pytest.raises(UsageError) as caught:
        async with place.driver():
            pass
    assert "\n" not in str(caught.value) and "s3cret" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("missing", THREE)
def test_two_of_the_three_variables_name_the_third(missing):
    with pytest.raises(UsageError, match=f"needs {missing} too"):
        Cluster.find(Path("/shop"), THREE | {missing: " "})


def test_the_project_is_the_folders_name_unless_it_is_set():
    assert Cluster.find(Path("/srv/shop"), THREE).project == "shop"
    assert Cluster.find(Path("/srv/shop"), THREE | {"PODIUM_PROJECT": "till"}).project == "till"
    assert Cluster.find(Path("/srv/shop"), {"PODIUM_DATABASE_URL": "postgresql://x"}) is None
    with pytest.raises(UsageError, match="host:port"):
        Cluster.find(Path("/shop"), THREE | {"PODIUM_TEMPORAL": "http://localhost"})


@pytest.mark.parametrize(
    ("url", "said"),
    [
        (f"postgresql://me:{PASSWORD}@127.0.0.1:PORT/db", "Cannot use Postgres at 127.0.0.1:"),
        (f"postgresql://me@127.0.0.1:PORT/db?password={PASSWORD}&sslmode={PASSWORD}", "sslmode"),
        (f"postgresql://me:12/{PASSWORD}@127.0.0.1:PORT/db", "percent-encoded"),
        (f"postgresql://me:{PASSWORD}", "must look like"),
        (f"mysql://me:{PASSWORD}@127.0.0.1:PORT/db", "must look like"),
    ],
)
async def test_a_bad_database_is_one_line_without_its_password(place, dead_port, url, said):
    place.env["PODIUM_DATABASE_URL"] = url.replace("PORT", str(dead_port))
    assert said in await refusal(place)


async def test_a_missing_extra_says_how_to_install_it(place, monkeypatch):
    found = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == "temporalio" else found(name)
    )
    place.env |= THREE
    assert "temporalio is not installed" in await refusal(place)


def test_a_dotenv_moves_the_journal_only_once_it_is_trusted(place, dead_port):
    place.write(".env", f"PODIUM_DATABASE_URL=postgresql://me:{PASSWORD}@127.0.0.1:{dead_port}/db\n")
    place.podium("runs")
    place.trust()
    said = place.podium("runs", code=2).stderr
    assert "Cannot use Postgres" in said and PASSWORD not in said


def test_the_trial_clusters_settings_are_versioned(tmp_path):
    golden = Path(__file__).parents[2] / "golden" / "trial-cluster-v1.json"
    assert read_settings(golden)["ports"]["temporal"] == 27233
    for text, said in (
        (golden.read_text().replace('"version": 1', '"version": 2'), "newer"),
        ("[", "damaged"),
    ):
        (tmp_path / "cluster.json").write_text(text)
        with pytest.raises(UsageError, match=said):
            read_settings(tmp_path / "cluster.json")
    with pytest.raises(UsageError, match="needs the program `temporal`"):
        DevCluster(tmp_path, tmp_path)


@slow
async def test_wrong_credentials_and_addresses_are_one_line(place, clustered, dead_port):
    good = dict(place.env)
    url = good["PODIUM_DATABASE_URL"]
    for change, said in (
        (
            {"PODIUM_DATABASE_URL": f"postgresql://podium:{PASSWORD}@{url.partition('@')[2]}"},
            "authentication",
        ),
        ({"PODIUM_TEMPORAL": f"127.0.0.1:{dead_port}"}, "nothing listens there"),
        ({"PODIUM_TEMPORAL_NAMESPACE": "nowhere"}, "nowhere is not found"),
        ({"PODIUM_TEMPORAL_API_KEY": PASSWORD}, "Cannot use Temporal"),
        ({"PODIUM_TEMPORAL_CA_FILE": "missing.pem"}, "Cannot read the file in PODIUM_TEMPORAL_CA_FILE"),
    ):
        place.env = good | change
        assert said in await refusal(place)


def certificate(folder, name):
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    options = "req -x509 -newkey rsa:2048 -nodes -days 2 -addext basicConstraints=CA:FALSE"
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    command = [cluster.programs() / "openssl", *options.split(), *names, "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    return cert, key


@slow
async def test_temporal_over_mutual_tls(tmp_path, place, trial, clustered):
    server, client = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client[0])
    context.load_cert_chain(*server)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
        writer.close()

    async def forward(reader, writer):
        inner = await asyncio.open_connection("127.0.0.1", trial.settings["ports"]["temporal"])
        await asyncio.gather(copy(reader, inner[1]), copy(inner[0], writer))

    proxy = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)
    try:
        place.env["PODIUM_TEMPORAL"] = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        place.env |= {"PODIUM_TEMPORAL_CA_FILE": str(server[0]), "PODIUM_TEMPORAL_SERVER_NAME": "localhost"}
        assert "Cannot use Temporal" in await refusal(place)
        place.env |= {"PODIUM_TEMPORAL_CERT_FILE": str(client[0]), "PODIUM_TEMPORAL_KEY_FILE": str(client[1])}
        async with place.driver() as driver:
            assert await driver.connections.wake("none")
    finally:
        proxy.close()


@slow
async def test_postgres_over_verified_tls(tmp_path, place):
    (cert, key), (stranger, _) = certificate(tmp_path, "server"), certificate(tmp_path, "stranger")
    with cluster.running(tmp_path / "servers", ["postgres"]) as trial:
        url, data = trial.variables["PODIUM_DATABASE_URL"], Path(trial.settings["postgres"]) / "data"
        for source, name in ((cert, "server.crt"), (key, "server.key")):
            shutil.chown(shutil.copy(source, data / name), data.stat().st_uid)
        cluster.sql(url, "ALTER SYSTEM SET ssl = on")
        trial.stop()
        trial.start(["postgres"])
        place.env["PODIUM_DATABASE_URL"] = f"{url}?sslmode=verify-full&sslrootcert={stranger}"
        assert "certificate verify failed" in await refusal(place)
        place.env["PODIUM_DATABASE_URL"] = f"{url}?sslmode=verify-full&sslrootcert={cert}"
        async with place.driver() as driver:
            sql = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
            assert (await driver.journal.database.rows(sql))[0][0]


@slow
def test_one_command_starts_a_trial_cluster_whose_runs_replay_offline(place, model):
    laptop = cluster.elsewhere(place, "laptop")
    offline = cluster.elsewhere(place, "offline")
    model(["Four."])
    process = place.spawn("cluster", "--programs", cluster.programs())
    try:
        lines = [process.stdout.readline() for _ in range(3)]
        assert all(lines), process.stderr.read()
        laptop.write(".env", "".join(lines))
        laptop.trust()
        variables = dict(shlex.split(line)[1].split("=", 1) for line in lines)
        assert laptop.podium("run", "2 + 2?").stdout == "Four.\n"
        assert len(json.loads(laptop.podium("workers", "--json").stdout)) == 1
        assert "1 worker in the project 'work'" in laptop.podium("doctor").stdout
        assert "is taken" in place.podium("cluster", "--programs", cluster.programs(), code=2).stderr
        shown, exported = laptop.show(), laptop.podium("export", "last", "--format", "json").stdout
    finally:
        process.send_signal(signal.SIGINT)
        _, said = process.communicate(timeout=120)
        settings = read_settings(place.home / "cluster" / "cluster.json")
        shutil.rmtree(settings["postgres"])
    assert process.returncode == 0 and "Traceback" not in said, said
    assert "Cannot use Postgres" in offline.podium("runs", env=variables, code=2).stderr
    offline.podium("import", offline.write("run.json", exported))
    assert offline.show(shown["id"]) == shown
