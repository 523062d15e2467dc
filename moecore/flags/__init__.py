"""Reading and writing llama.cpp command lines."""
