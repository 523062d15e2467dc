"""Every installed plugin loads, whether or not a registry line names it."""

import pytest

import moecore
from moecore.architectures.plugins import describe, installed_plugins
from moecore.architectures.registry import Entry


@pytest.mark.parametrize("plugin", sorted(installed_plugins().names))
def test_the_plugin_describes_an_architecture(plugin):
    assert isinstance(describe(Entry("any", plugin, {}, "The suite")), moecore.Architecture)
