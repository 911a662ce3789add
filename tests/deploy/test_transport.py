"""A real SuperLink behind each gateway on loopback, with sites that only count."""

import contextlib
import datetime
import http.client
import io
import json
import shutil
import ssl
import subprocess
import threading
import time
import tomllib
import zipfile
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Context, Message, Metadata, RecordDict

from fednas.deploy import agreement, certificates, hub, rehearsal, site_service
from fednas.deploy.site_folder import SiteSettings
from fednas.flower import gateway, private, wire
from fednas.flower.node import Node, Trouble
from fednas.flower.server_app import GridChannel
from fednas.privacy.refusal import Code, SiteRefused
from fednas.study import Study

SERVER = Path(__file__).parents[2] / "server"


class Counter:
    """Answers with its site's `data` setting, as many times as the request says."""

    def __init__(self, folder, study):
        self.value = float(folder.settings.data)

    def answer(self, request):
        if request == b"fail":
            raise KeyError("patient Jane Roe")
        return np.full(int(request), self.value)

    def needs_everyone(self, request):
        return False

    def describe(self, request):
        return "a count"


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextlib.contextmanager
def serving(folder):
    site = threading.Thread(target=site_service.serve, args=(folder, Counter))
    site.start()
    try:
        yield
    finally:
        folder.withdraw()
        site.join()


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Sites a, b and c at work, on a run whose app bundle would leave a mark wherever it ran."""
    home = tmp_path_factory.mktemp("world")
    settings = [SiteSettings(name=name, data=str(10**n)) for n, name in enumerate("abcd")]
    study, hosting, folders = rehearsal.ceremony(home, Study(task="regress", min_sites=3), settings)
    mark, link_port, terms = home / "mark", hub.free_port(), agreement.terms(study)
    bundle = {
        "pyproject.toml": (SERVER / "pyproject.toml").read_bytes(),
        "coordinator_app.py": f"open({str(mark)!r}, 'w').close()".encode(),
    }
    with contextlib.ExitStack() as stack:
        door = stack.enter_context(hub.open_door(study, hosting))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("fednas.flower.link._BUNDLE", bundle)
            hosting = hosting.replace(link_port=link_port)  # so that nginx can serve it too
            link = stack.enter_context(hub.superlink(study, hosting, door, home / "link.log"))
        for folder in folders[:3]:
            stack.enter_context(serving(folder))
        channel = GridChannel(link.grid, terms, link.nodes, link.grid.run_id, patience=0.5)
        channel.gather(3)
        yield SimpleNamespace(**locals(), trust=certificates.trusting(study.certificate))


@pytest.fixture(scope="module", params=["embedded", "nginx"])
def address(request, world):
    if request.param == "embedded":
        yield world.study.address
        return
    if not (nginx := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("nginx is not installed")
    home, address = world.home / "nginx", f"127.0.0.1:{hub.free_port()}"
    home.mkdir()
    ours = (SERVER / "nginx.conf").read_text().replace("/var/lib/fednas", str(world.home))
    ours = ours.replace("listen 8443", f"listen {address}").replace(":8000", f":{world.link_port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    scratch = "".join(f"{kind}_temp_path {home / kind};" for kind in kinds)
    (home / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ {scratch}\n{ours} }}"
    )
    with subprocess.Popen([nginx, "-p", home, "-c", "nginx.conf", "-e", "error.log"]) as process:
        try:
            wait_for((home / "pid").exists)
            yield address
        finally:
            process.terminate()


def status(address, trust, method, path, **headers):
    """Unlike httpx, this sends a path exactly as it is spelled."""
    with contextlib.closing(http.client.HTTPSConnection(address, context=trust)) as connection:
        connection.request(method, path, headers={"content-type": "application/protobuf"} | headers)
        return connection.getresponse().status


def probe(address, trust, key):
    Node(address, trust, key, Path("unused")).probe()


def trouble(address, trust, key):
    with pytest.raises(Trouble) as caught:
        probe(address, trust, key)
    return caught.value


def ask(world, site, kind, content):
    run, node = world.link.grid.run_id, world.link.nodes[site]
    message = Message(content, metadata=Metadata(run, "", 1, node, "", "", time.time(), 600, kind))
    (reply,) = world.link.grid.send_and_receive([message], timeout=60)
    return reply


def test_a_sum_crosses_the_real_link_and_is_in_each_audit_log(world):
    total = world.channel.sum(b"300000", 300_000)
    assert total.sites == 3 and np.all(total.values == 111)
    line = json.loads(world.folders[1].audit.path.read_text().splitlines()[-1])
    assert (line["event"], line["asked"], line["sites"]) == ("answered", "a count", ["a", "b", "c"])
    assert line["masked_values"] == 300_000


def test_a_sites_error_reaches_the_coordinator_as_a_code(world):
    with pytest.raises(SiteRefused, match="failed while answering") as caught:
        world.channel.sum(b"fail", 1)
    assert "Jane" not in f"{caught.value} {(world.home / 'link.log').read_text()}"
    assert world.channel.sum(b"1", 1).values == [111]


def test_a_rostered_node_is_admitted_and_an_unknown_one_is_not(world, address):
    probe(address, world.trust, world.folders[3].node_key())
    assert trouble(address, world.trust, ec.generate_private_key(ec.SECP384R1())).topic == "roster"


def test_a_wrong_certificate_is_refused(world, address, tmp_path):
    other = certificates.issue("127.0.0.1", tmp_path / "crt", tmp_path / "key")
    for trust in (certificates.trusting(other), certificates.trusting(None)):
        assert trouble(address, trust, world.folders[3].node_key()).topic == "certificate"


def test_a_rostered_public_key_is_useless_without_its_private_half(world):
    own = ec.generate_private_key(ec.SECP384R1())
    forged = SimpleNamespace(public_key=world.folders[3].node_key().public_key, sign=own.sign)
    assert "HTTP 401" in str(trouble(world.study.address, world.trust, forged))


def test_a_clock_that_is_ahead_is_named(world, monkeypatch):
    later = datetime.datetime.now(datetime.UTC) + datetime.timedelta(minutes=10)
    with monkeypatch.context() as patch:
        patch.setattr("flwr.supernode.node_auth_http_interceptor.now", lambda: later)
        clock = SimpleNamespace(**vars(time) | {"time": later.timestamp})
        patch.setattr("fednas.flower.node.time", clock)
        found = trouble(world.study.address, world.trust, world.folders[3].node_key())
    assert found.topic == "clock" and "ahead of" in str(found)


def test_an_unapproved_study_is_refused(world):
    for change in ({"seed": 1}, {"roster": world.study.roster[:3]}):
        content = wire.write(agreement.terms(world.study.replace(**change)))
        assert ask(world, 0, "query.greet", content).error.code == Code.STUDY
    assert '"sent": "STUDY"' in world.folders[0].audit.path.read_text()


def test_the_runs_app_bundle_never_runs(world):
    assert ask(world, 2, "train", RecordDict()).error.code == Code.REQUEST
    assert not world.mark.exists()


HIDDEN = ["/v1/control/list-runs", "/v1/runtime/acquire-task", "/v1/fleet/get-fab", "/health"]
SPELLINGS = [
    "{}",
    "/{}",
    "{}/",
    "/v1/fleet/../..{}",
    "/v1/fleet/%2e%2e/%2E%2E{}",
    "/v1/fleet/..%2f..{}",
    "/v1/fleet/%252e%252e/%252e%252e{}",
    "/v1/fleet/pull-messages/../../..{}",
    "/v1/fleet/pull-messages;/../../..{}",
    "/v1/fleet/pull-messages%3f/../../..{}",
    "/v1/fleet\\..\\..{}",
    "{}?/v1/fleet/pull-messages",
    "{}#/v1/fleet/pull-messages",
    "https://127.0.0.1{}",
]


def test_only_fleet_routes_answer_on_the_sites_port(world, address):
    behind = ssl._create_unverified_context()
    for path in HIDDEN:
        method = "GET" if path == "/health" else "POST"
        assert status(f"127.0.0.1:{world.link_port}", behind, method, path) not in (400, 404)
        for spelling in SPELLINGS:
            assert status(address, world.trust, method, spelling.format(path)) in (400, 404)
    for path in gateway.ROUTES:
        assert status(address, world.trust, "POST", path) == 401
    # nginx resolves these dots to a Fleet route, and must then forward that route.
    climbing = "/v1/control/list-runs/../../fleet/pull-messages"
    assert status(address, world.trust, "POST", climbing) in (401, 404)


def test_a_body_past_the_limit_is_refused_unread(world, address):
    for path, most in gateway.ROUTES.items():
        too_long = {"content-length": str(most + 1)}
        assert status(address, world.trust, "POST", path, **too_long) == 413


def test_plain_http_is_not_served(world):
    with pytest.raises(httpx.TransportError):
        httpx.post(f"http://{world.study.address}/v1/fleet/pull-messages", trust_env=False)


def test_the_flower_app_in_server_conducts_the_study_on_a_given_grid(world):
    files = {path.name: path for path in SERVER.iterdir() if path.is_file()}
    bundle = zipfile.ZipFile(io.BytesIO(private.build_fab_from_files(files)[0]))
    app = tomllib.loads(bundle.read("pyproject.toml").decode())["tool"]["flwr"]["app"]
    module, name = app["components"]["serverapp"].split(":")
    code, totals = {}, []
    exec(bundle.read(f"{module}.py"), code)
    code["conduct"] = lambda run, channel: totals.append(
        (run.study(), *channel.sum(b"01", 1).values)
    )
    paths = {"study": str(world.hosting.study), "out": str(world.home / "run")}
    assert set(paths) == set(app["config"])
    with serving(world.folders[3]):
        code[name](world.link.grid, Context(world.link.grid.run_id, 1, {}, RecordDict(), paths))
    assert totals == [(world.study, 1111)]


def test_a_site_that_dies_while_uploading_does_not_block_the_coordinator(world):
    url, grid = f"https://{world.study.address}", world.link.grid
    wait_for(lambda: world.link.nodes[3] not in grid.get_node_ids())
    with httpx.Client(base_url=url, verify=world.trust, trust_env=False) as connection:
        fleet = private.Fleet(connection, world.folders[3].node_key())
        node = fleet.join()
        metadata = Metadata(grid.run_id, "", 1, node, "", "", time.time(), 600, "query.dying")
        ids = grid.push_messages([Message(RecordDict(), metadata=metadata)])
        while (parcel := fleet.receive()).head.metadata.message_id not in ids:
            pass
        fleet._client.PushObject = lambda request: None
        fleet.send(Message(wire.write(world.terms), reply_to=parcel.open()))
        assert list(grid.pull_messages(ids)) == []
        fleet.leave(node)
