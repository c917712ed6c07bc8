"""The timers as `meson install` lays them down. systemd itself reads the units."""
import json
import re
import shlex

import pytest

from harness.commands import BUILD, run


@pytest.mark.parametrize("manager, units", [("--user", "share/systemd/user"),
                                            ("--system", "lib/systemd/system")])
def test_the_timers_verify_and_back_up(new_store, work, manager, units):
    def load(unit):
        """Returns what systemd makes of a unit."""
        done = run("systemd-analyze", manager, "--man=no", "verify", unit, env={
            "XDG_RUNTIME_DIR": work, "HOME": work, "SYSTEMD_UNIT_PATH": f"{folder}:",
            "SYSTEMD_LOG_LEVEL": "debug"})
        assert not re.search(rf"{folder}/pleatfs-\w+@\.\w+:\d+:", done.stderr)
        return done.stdout

    def start(job, status=0):
        loaded = load(f"pleatfs-{job}@{instance}.service")
        variables = dict(re.findall(r"(?m)^\s*Environment: (\w+)=(.*)", loaded))
        (line,) = re.findall(r"(?m)^\s*Command Line: (.*)", loaded)
        return run(*(re.sub(r"\\?\$\{(\w+)\}", lambda name: variables.get(name[1], ""), word)
                     for word in shlex.split(line)), status=status)

    run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", work / "root")
    (binary,) = (work / "root").rglob("bin/pleatfs")
    folder = binary.parents[1] / units
    for unit in folder.glob("pleatfs-*@.service"):
        unit.write_text(re.sub(r'"/[^"]*/bin/pleatfs"', str(binary), unit.read_text()))
    store = new_store("my-é $HOME %h").init().mount()
    instance = run("systemd-escape", "--path", store.mnt).stdout.strip()

    assert "OnCalendar: *-*-01 00:00:00" in load(f"pleatfs-verify@{instance}.timer")
    assert "OnCalendar: *-*-* 00:00:00" in load(f"pleatfs-backup@{instance}.timer")
    assert "Environment=DEST=" in start("backup", status=1).stderr
    override = folder / f"pleatfs-backup@{instance}.service.d" / "override.conf"
    override.parent.mkdir()
    override.write_text(f'[Service]\nEnvironment="DEST={work}/my backups"\n')
    start("verify")
    start("backup")
    report = store.status()
    assert report["last_verify"]["clean"] and report["last_backup"]["dest"] == f"{work}/my backups"
    assert json.loads(store.command("backups", "--json", work / "my backups").stdout)["backups"]
