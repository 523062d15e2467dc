"""Where llama.cpp puts each byte, and the search for the best settings."""
