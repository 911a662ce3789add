"""`fednas compress` on a run among real sites. Their rows are theirs; the transport is left out."""

from pathlib import Path

from fednas.coordinator.folder import RunFolder
from fednas.deploy import hub
from fednas.deploy.agreement import fingerprint
from fednas.deploy.site_folder import SiteFolder
from tests.support import Clear


def test_sites_approve_other_limits_and_the_run_goes_on_from_its_fit(enrol, fednas, monkeypatch):
    def host(study, hosting, door, out, main):
        sites = [SiteFolder(Path(name)) for name in "abc"]
        assert {fingerprint(site.approved()) for site in sites} == {fingerprint(study)}
        main(Clear(study, [site.rows(study)[0] for site in sites]))

    def approve(path, printed):
        for name in "abc":
            fednas(f"site approve {name} {path} --fingerprint {printed}")

    monkeypatch.setattr(hub, "host", host)
    options = "--effort 0.01 --population 2 --without formulas,links --no-compress"
    approve("study.toml", enrol(options=options))
    fednas("server start study.toml --out run")
    before = RunFolder.open("run").result()
    limit = before["model"]["macs"] - 1
    proposed = fednas(f"compress run --max-macs {limit}")
    assert "fednas resume run-compressed" in proposed.err
    approve("run-compressed/study.toml", proposed.out)
    fednas("resume run-compressed")
    after = RunFolder.open("run-compressed").result()
    assert after["model"]["macs"] <= limit and after["test"]
    assert after["stages"][: len(before["stages"])] == before["stages"]
