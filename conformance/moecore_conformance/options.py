"""The suite's command-line options. Load them with `-p moecore_conformance.options`."""

import pytest

from moecore import MoecoreError
from moecore.architectures.registry import Entry, load_registry
from moecore.model.files import read_header


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("moecore conformance")
    group.addoption(
        "--architecture", action="append", metavar="NAME", help="Check only this one. May be repeated."
    )
    group.addoption(
        "--registry", action="append", metavar="FILE", help="More registry lines. May be repeated."
    )
    group.addoption("--model", metavar="GGUF", help="Check this file of yours, in place of the stand-ins.")


def pytest_configure(config: pytest.Config) -> None:
    chosen_entries(config)  # Refuses bad options before collection, which would add a traceback.


def chosen_entries(config: pytest.Config) -> dict[str, Entry]:
    try:
        entries = load_registry(config.getoption("--registry", None) or ())
        wanted = config.getoption("--architecture", None) or list(entries)
        if model := config.getoption("--model", None):
            wanted = [str(read_header(model).metadata["general.architecture"])]
    except MoecoreError as error:
        raise pytest.UsageError(str(error)) from error
    if unknown := sorted(set(wanted) - set(entries)):
        raise pytest.UsageError(
            f"{unknown[0]!r} has no registry line. Write one, and pass it with --registry."
        )
    return {name: entries[name] for name in sorted(wanted)}
