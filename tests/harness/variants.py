"""Ways to set up a store, so that the seeded tests also cover the optimizer and codec=zstd.

By default each of those tests adds one short run for each variant. PLEATFS_VARIANT=optimizer, zstd
or optimizer+zstd makes every run of that variant instead.
"""
import os

CHOSEN = os.environ.get("PLEATFS_VARIANT")
VARIANTS = {"plain": [], "optimizer": ["--age", "1s"], "zstd": ["--codec", "zstd"],
            "optimizer+zstd": ["--age", "1s", "--codec", "zstd"]}
assert CHOSEN is None or CHOSEN in VARIANTS, f"PLEATFS_VARIANT must be one of {list(VARIANTS)}"
USUAL = CHOSEN or "plain"
EXTRA = [] if CHOSEN else ["optimizer", "zstd"]


def apply(store, variant):
    """Sets the policy of a store that runs pleatfs-faulty, whose optimizer can be made eager."""
    if VARIANTS[variant]:
        store.command("policy", *VARIANTS[variant], store.path)
    if "optimizer" in variant:
        store.popen["env"] = dict(store.popen.get("env", os.environ), PLEATFS_EAGER_OPTIMIZER="1")
    return store


def check_took_effect(store, variant):
    """A run in which the optimizer never got to work would prove nothing."""
    if "optimizer" in variant:
        assert store.stats()["optimizer"]["saved_bytes"] > 0
