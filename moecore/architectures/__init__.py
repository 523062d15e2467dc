"""What a GGUF file does not say about its model, and the plugins that do."""
