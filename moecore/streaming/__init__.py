"""Runs a model on stock llama.cpp while its experts stay on disk."""
