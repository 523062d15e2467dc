"""The suite's command-line options. Load them with `-p moecore_conformance.options`."""

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("moecore conformance")
    group.addoption(
        "--architecture", action="append", metavar="NAME", help="Check only this one. May be repeated."
    )
    group.addoption(
        "--registry", action="append", metavar="FILE", help="More registry lines. May be repeated."
    )
    group.addoption("--model", metavar="GGUF", help="Check this file of yours, in place of the stand-ins.")
