"""From a draft to approved sites, through the command line, with no service running."""

import dataclasses
import json
import os
import stat
from pathlib import Path

import pytest

from fednas.coordinator.folder import RunFolder
from fednas.deploy import agreement, certificates, coordinator
from fednas.deploy.audit import AuditLog
from fednas.deploy.desk import RowsDesk
from fednas.deploy.site_folder import SiteFolder
from fednas.deploy.site_service import AuditedMember
from fednas.errors import UsageError
from fednas.privacy.protocol import Round
from fednas.privacy.refusal import Code, Refusal
from fednas.requests import Request
from fednas.requests.statistics import Census
from fednas.study import Study
from fednas.study.roster import host_and_port

INIT = "study init study.toml --address hub.example.org --target ill --epsilon none"


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def test_a_list_of_columns_and_a_sample_give_one_schema(hospitals, fednas):
    fednas(f"{INIT} --columns columns.txt")
    fednas(f"{INIT.replace('study.toml', 'sampled.toml')} --sample a.csv")
    listed, sampled = Study.read("study.toml"), Study.read("sampled.toml")
    assert (set(listed.columns), listed.classes) == (set(sampled.columns), sampled.classes)
    assert (listed.name, listed.task, listed.address) == (
        "study",
        "classify",
        "hub.example.org:8443",
    )
    assert "a.csv" not in Path("sampled.toml").read_text()


def test_a_list_may_be_saved_by_a_windows_editor(hospitals, fednas):
    lines = 'Größe\r\n\r\nseen: date\r\nward: "A, east", B \r\nid\r\nill: number\r\n'
    Path("columns.txt").write_bytes(lines.encode("utf-16"))
    fednas(f"{INIT} --columns columns.txt --group id")
    study = Study.read("study.toml")
    assert [(one.name, one.kind, one.categories) for one in study.columns] == [
        ("Größe", "number", ()),
        ("seen", "date", ()),
        ("ward", "category", ("A, east", "B")),
    ]
    assert study.task == "regress"


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("a\nill", "", "'ill: no, yes', to classify"),
        ("a\nb", "", "Name one of the listed columns"),
        ("a\na\nill: number", "", "repeated name"),
        ("a: nubmer\nill: number", "", "After 'a:' put number, date"),
        ("ill: number", "", "no inputs"),
        ("a\nill: number", "--no-secure-aggregation", "Only a simulation"),
        ("a\nill: number", "--min-sites 2", "min_sites"),
        ("a\nill: number", "--address https://hub/", "Give a host and port"),
        ("a\nill: number", "--name ../up", "letters, digits"),
        ("a\nill: number", "--trust a.csv", "PEM certificate"),
        ("a\nill: number", "--sample a.csv", "in one way"),
    ],
)
def test_a_bad_draft_is_named_and_writes_nothing(hospitals, fednas, columns, options, message):
    Path("columns.txt").write_text(columns)
    assert message in fednas(f"{INIT} --columns columns.txt {options}", 2).err
    assert not list(Path().glob("study.*"))


@pytest.mark.parametrize(
    ("address", "parts"),
    [("[::1]:9", ("::1", 9)), ("Hub.org", ("hub.org", 8443)), ("bü.de:1", ("xn--b-eha.de", 1))],
)
def test_addresses(address, parts):
    assert host_and_port(address) == parts


@pytest.mark.parametrize("address", ["", ":1", "h:0", "h:70000", "h:x", "u@h:1", "h:1/p", "a b:1"])
def test_bad_addresses(address):
    with pytest.raises(ValueError, match="host and port"):
        host_and_port(address)


def test_a_study_says_whether_it_has_differential_privacy(enrol, fednas):
    unsaid = INIT.replace("--epsilon none", "--columns columns.txt")
    assert "--epsilon none" in fednas(unsaid, 2).err
    fingerprint = enrol()
    edit("a/site.toml", "format = 1", "format = 1\nmax_epsilon = 2.0")
    approve = f"site approve a study.toml --fingerprint {fingerprint}"
    assert "this site requires it" in fednas(approve, 2).err
    edit("study.toml", "differential_privacy = false", "")
    assert "must say whether" in fednas(approve, 2).err
    edit("study.toml", "seed = 0", "seed = 0\nepsilon = 1.5")
    shown = fednas("site approve a study.toml", 2).out
    assert "1.5" in shown and "NO differential privacy" not in shown


def test_keys_are_private_and_never_overwritten(enrol, fednas):
    mask = os.umask(0)
    try:
        enrol()
    finally:
        os.umask(mask)
    keys = [Path("study.key"), *Path("a/keys").iterdir()]
    before = [key.read_bytes() for key in keys]
    assert len(keys) == 4 and {stat.S_IMODE(key.stat().st_mode) for key in keys} == {0o600}
    assert "PRIVATE" not in Path("study.toml").read_text() + Path("a/a.card.toml").read_text()
    fednas("site init a --data a.csv", 2)
    fednas(f"{INIT} --columns columns.txt", 2)
    assert [key.read_bytes() for key in keys] == before
    Path("a/keys/node.pem").chmod(0o644)
    assert "chmod 600" in fednas("site approve a study.toml", 2).err


def test_a_roster_takes_each_site_once(enrol, fednas):
    fingerprint = enrol()
    assert fednas("study add study.toml a/a.card.toml").out == fingerprint
    fednas("site init other --name A --data a.csv")
    assert "share a name or a key" in fednas("study add study.toml other/A.card.toml", 2).err
    edit("b/b.card.toml", 'name = "b"', 'name = "twin"')
    assert "share a name or a key" in fednas("study add study.toml b/b.card.toml", 2).err
    assert "not a site's card" in fednas("study add study.toml a/site.toml", 2).err
    assert "It has: a, b, c" in fednas("study remove study.toml z", 2).err


def test_approval_says_what_leaves_and_needs_the_right_fingerprint(enrol, hospitals, fednas):
    fingerprint = enrol("abcd", "--min-sites 3")
    hospitals["a"].assign(sex=["diverse", "male"] * 60).to_csv("a.csv", index=False)
    shown = fednas("site approve a study.toml", 2).out
    for words in ("NO differential privacy", "extract rows", "absent", "diverse", fingerprint):
        assert words in shown
    fednas(f"site approve a study.toml --fingerprint {fingerprint[:-1]}", 2)
    assert "no approved study" in fednas("site start a", 2).err
    fednas(f"site approve a study.toml --fingerprint {fingerprint.upper()}")
    assert agreement.fingerprint(SiteFolder(Path("a")).approved()) == fingerprint

    smaller = fednas("study remove study.toml d").out
    fednas(f"site approve a study.toml --fingerprint {fingerprint}", 2)
    shown = fednas(f"site approve a study.toml --fingerprint {smaller}").out
    assert "differs in: min_sites, roster" in shown and "other keys: d." in shown
    assert "roster lacks" in fednas(f"site approve d study.toml --fingerprint {smaller}", 2).err


def test_a_site_settles_how_its_own_file_is_spelled(enrol, hospitals, fednas):
    approve = f"site approve a study.toml --fingerprint {enrol()}"
    hospitals["a"].assign(dose=1, cholesterol=["1,200", "1,100"] * 60).to_csv(
        "a.csv", sep="\t", index=False
    )
    assert "At a site, set `decimal` in a/site.toml" in fednas(approve, 2).err
    edit("a/site.toml", "format = 1", 'format = 1\ndecimal = "comma"')
    fednas(approve)
    folder = SiteFolder(Path("a"))
    assert set(folder.rows(folder.approved())[0].inputs[:, 1]) == {1.1, 1.2}


def test_the_fingerprint_follows_content_and_not_layout(enrol, fednas):
    fingerprint, text = enrol(), Path("study.toml").read_text()
    Path("study.toml").write_bytes(f"# ours\n{text}".replace("\n", "\r\n").encode("utf-8-sig"))
    assert fingerprint in fednas("study show study.toml").out
    for old, new in [("seed = 0", "seed = 1"), ('"female"', '"woman"'), ("127.0.0.1", "127.0.0.2")]:
        Path("study.toml").write_text(text.replace(old, new))
        assert fingerprint not in fednas("study show study.toml").out


@pytest.mark.parametrize(
    ("sites", "old", "new", "message"),
    [
        ("ab", "", "", "at least 3 sites"),
        ("abc", "secure_aggregation = true", "secure_aggregation = false", "Only a simulation"),
        ("abc", 'fednas_version = "', 'fednas_version = "9', "Install the same version"),
    ],
)
def test_neither_end_takes_an_unfit_study(enrol, fednas, sites, old, new, message):
    enrol(sites)
    edit("study.toml", old, new)
    assert message in fednas("site approve a study.toml", 2).err
    assert message in fednas("server start study.toml --out run", 2).err
    assert not Path("run").exists()


def test_a_certificate_that_sites_would_refuse_is_named_at_the_start(enrol, fednas):
    enrol()
    certificates.issue("127.0.0.1", Path("other.crt"), Path("other.key"))
    start = "server start study.toml --out run --certificate other.crt"
    assert "Sites would refuse" in fednas(f"{start} --key other.key", 2).err
    assert "Cannot serve TLS" in fednas(start, 2).err


def test_a_brought_certificate_is_trusted_without_its_key_entering_the_study(hospitals, fednas):
    files = Path("own.crt"), Path("own.key")
    certificates.issue("hub.example.org", *files)
    Path("both.pem").write_text(files[1].read_text() + files[0].read_text())
    fednas(f"{INIT} --columns columns.txt --trust both.pem")
    trusted = Study.read("study.toml").certificate
    assert trusted == files[0].read_text() and not Path("study.key").exists()
    certificates.check_served(*files, "hub.example.org", certificates.trusting(trusted))
    with pytest.raises(UsageError, match="mismatch"):
        certificates.check_served(*files, "other.example.org", certificates.trusting(trusted))


def test_a_run_goes_on_with_a_smaller_roster_and_no_other_change(enrol):
    enrol("abcd")
    study = Study.read("study.toml")
    smaller = study.replace(roster=study.roster[1:])
    RunFolder.create("run", study)
    assert coordinator.open_run(Path("run"), smaller).study() == smaller
    with pytest.raises(UsageError, match="differs in: seed, a site that is new"):
        coordinator.open_run(Path("run"), study.replace(seed=1))


def test_the_doctor_names_what_is_wrong(enrol, fednas):
    fednas(f"site approve a study.toml --fingerprint {enrol()}")
    report = fednas("site doctor a", 1)
    assert "ok data 120 rows" in report.out and "- certificate Not checked" in report.out
    assert "Failed: address." in report.err
    Path("a.csv").write_text("dose,ill\n1,yes\n")
    edit("a/site.toml", '"auto"', '"cuda:99"')
    edit("a/approved.toml", 'fednas_version = "', 'fednas_version = "9')
    report = fednas("site doctor a", 1)
    assert "Failed: version, data, device, address." in report.err and "cholesterol" in report.out


def test_a_site_logs_before_it_sends_and_profiles_only_with_everyone(enrol):
    enrol("abcd", "--min-sites 3")
    study, folders = Study.read("study.toml"), [SiteFolder(Path(name)) for name in "abcd"]
    members = [AuditedMember(folder, study, RowsDesk(folder, study)) for folder in folders]
    offers = {site: member.greet().offer for site, member in enumerate(members)}
    request, terms = Request(round=0, parts=[Census(classes=2)]), members[0].terms
    everyone = Round(
        cohort=terms.pack(offers), counter=1, size=request.size(), request=request.to_bytes()
    )
    with pytest.raises(Refusal) as refused:
        three = terms.pack({site: offers[site] for site in range(3)})
        members[0].contribute(dataclasses.replace(everyone, cohort=three))
    assert refused.value.code == Code.TOO_FEW

    folders[0].audit.path.mkdir()  # so that it cannot be written
    with pytest.raises(OSError):
        members[0].contribute(everyone)
    share = members[1].contribute(everyone)
    line = json.loads(folders[1].audit.path.read_text())
    assert (
        line["asked"] == request.describe() and line["masked_values"] == len(share.words) // 8 - 1
    )
    assert list(folders[1].audit.answered().values()) == [tuple("abcd")]


def test_a_site_whose_rows_change_leaves_its_run_but_may_begin_another(enrol, hospitals):
    enrol("abcd")
    study, folder = Study.read("study.toml"), SiteFolder(Path("a"))

    def restart_and_answer(round_, study=study):
        RowsDesk(folder, study).answer(Request(round=round_, parts=[Census(classes=2)]).to_bytes())

    restart_and_answer(0)
    hospitals["a"].iloc[:, ::-1].to_csv("a.csv", index=False, sep=";")  # the same rows
    restart_and_answer(5)
    hospitals["a"].loc[7, "dose"] += 1
    hospitals["a"].to_csv("a.csv", index=False)
    for approved in study, study.replace(roster=study.roster[:3]):
        with pytest.raises(Refusal) as refused:
            restart_and_answer(6, approved)
        assert "other rows than it began this run with" in refused.value.for_operator()
    restart_and_answer(0)
    restart_and_answer(1)


def test_a_torn_line_costs_the_audit_log_no_other(tmp_path):
    log = AuditLog(tmp_path / "audit.jsonl")
    log.write("answered", request_sha256="01", sites=["a"])
    with log.path.open("a") as file:
        file.write('{"format": 1, "ti')
    log.write("answered", request_sha256="02", sites=["b"])
    assert log.answered() == {b"\x01": ("a",), b"\x02": ("b",)}
