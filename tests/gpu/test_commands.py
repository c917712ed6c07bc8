"""`pleatfs devices` and `pleatfs bench`, with and without tests/gpusim's driver."""
import json
import os

import pytest

from harness.commands import MIB, PAGE, pleatfs
from harness.gpu import launches, simulated, without_gpu
from harness.trees import noise, prose

CODECS = ["lz4", "rze", "numeric", "auto"]
LEVELS = ["zstd:3", "zstd:9"]


def devices(*args, env):
    found = json.loads(pleatfs("devices", "--json", *args, env=env).stdout)["devices"]
    return {device["accel"]: device for device in found}


def bench(*args, **options):
    return json.loads(pleatfs("bench", "--json", *args, **options).stdout)["results"]


def test_devices_says_why_there_is_no_gpu():
    found = devices(env=without_gpu())
    assert found["cpu"]["works"] and found["cpu"]["error"] is None
    assert found["cuda"]["works"] is False and "NVIDIA" in found["cuda"]["error"]
    assert "webgpu" in found
    assert found["cuda"]["error"] in pleatfs("devices", env=without_gpu()).stdout


def test_devices_tests_each_card():
    found = devices(env=simulated(DEVICES=3, COMPUTE_MODE="0,3,0", FREE_MIB="9000,9000,200"))
    cards = [found[f"cuda:{index}"] for index in range(3)]
    assert all(card["works"] and card["software"] for card in cards)
    assert [card["passed_over"] for card in cards] == [
        None, "it is in exclusive mode", "it is nearly full"]


def test_devices_does_not_trust_a_card_that_answers_wrongly():
    card = devices("--accel", "CUDA", env=simulated(FAULT="wrong"))["cuda:0"]
    assert card["works"] is False and "self-test" in card["error"] and "gpusim" in card["name"]


def test_devices_tests_the_zstd_kernels(work):
    devices("--accel", "cuda", env=simulated(LOG=work / "log"))
    kernels = [name for name, _ in launches(work / "log")]
    for kernel in "zstd_filter", "zstd_match_deep", "zstd_sequences":
        env = simulated(FAULT=f"lost@{kernels.index(kernel) + 1}")
        assert devices("--accel", "cuda", env=env)["cuda:0"]["works"] is False


def test_bench_times_every_codec_on_every_path(work):
    data = work / "mes données"
    data.mkdir()
    (data / "text").write_bytes(prose(2 * PAGE + 77))
    (data / "counts").write_bytes(b"".join(n.to_bytes(4, "big") for n in range(0, 3072, 3)))
    (data / "sparse").write_bytes(b"".join(noise(4, n) + bytes(28) for n in range(128)))
    os.mkfifo(data / "pipe")
    rows = bench("mes données/", "--accel=Cuda:0", env=simulated(), cwd=work)

    for row in rows:
        assert row["pages"] == 5 and row["encode_gb_per_s"] > 0 and row["decode_gb_per_s"] > 0
        assert row["software"] == (row["accel"] == "cuda:0")
    ratios = {(row["accel"], row["scope"], row["codec"]): row["ratio"] for row in rows}
    assert ratios["cpu", "host", "liblz4"] == ratios["cpu", "host", "lz4"]
    for path in ("cpu", "host"), ("cuda:0", "host"), ("cuda:0", "kernel"):
        *single, automatic = (ratios[*path, codec] for codec in CODECS)
        assert 1.1 < min(single) and len(set(single)) == 3 and max(single) < automatic
        assert all(ratios[*path, level] > 2 for level in LEVELS)
    for row in rows:
        assert row["decoded_by"] == ("cpu" if row["codec"] in LEVELS else row["accel"])
    for codec in CODECS + LEVELS:
        assert ratios["cuda:0", "host", codec] == ratios["cuda:0", "kernel", codec]


def test_bench_labels_the_simulator(work):
    (work / "file").write_bytes(prose(100))
    lines = pleatfs("bench", "--accel", "cuda", work / "file", env=simulated()).stdout.splitlines()
    timed = [line for line in lines if "kernel alone" in line or "host to host" in line]
    assert len(timed) == 12 and all(line.endswith("not a GPU") for line in timed)


def test_bench_gives_no_figure_for_a_failed_round_trip(work):
    (work / "file").write_bytes(prose(100))
    devices("--accel", "cuda", env=simulated(LOG=work / "log"))
    # Each helper fails soon after its self-test, and the kernels alone after their first row.
    done = pleatfs("bench", "--json", "--accel", "cuda", work / "file", status=1,
                   env=simulated(FAULT=f"lost@{len(launches(work / 'log')) + 1}+"))
    assert "the CPU had to redo" in done.stderr and "round trip" in done.stderr
    timed = [row["codec"] for row in json.loads(done.stdout)["results"] if row["accel"] != "cpu"]
    assert timed in ([], ["lz4"])


def test_bench_samples_all_of_a_large_file(work):
    with open(work / "large", "wb") as large:
        large.write(noise(MIB // 16))
        large.truncate(MIB)
    # A software device gets 16 pages, so one of them is noise and the rest are zeros.
    rows = bench("--accel", "cuda", work / "large", env=simulated())
    for row in (row for row in rows if row["software"]):
        slack = 0.2 if row["codec"] in LEVELS else 0  # A frame has headers.
        assert row["pages"] == 16 and 16 - slack <= row["ratio"] <= 16


@pytest.mark.parametrize("args, status, words", [
    (["missing"], 1, "No such file"),
    (["."], 1, "no bytes to read"),
    (["/dev/zero"], 1, "no bytes to read"),
    ([], 2, "missing"),
    (["--accel", "gpu", "."], 2, "use auto, cpu, cuda"),
    (["--accel", "cuda:-1", "."], 2, "not a device number"),
    (["--accel", "cuda:", "."], 2, "not a device number"),
    (["--accel", "cuda:7", "."], 1, "no device 7"),
])
def test_bench_refuses_in_one_line(work, args, status, words):
    done = pleatfs("bench", "--accel", "cpu", *args, status=status, env=simulated(), cwd=work)
    assert words in done.stderr and done.stderr.count("\n") == 1 and not done.stdout
