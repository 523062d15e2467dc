"""The conformance suite, and the builder of the stand-in models that it runs on."""
