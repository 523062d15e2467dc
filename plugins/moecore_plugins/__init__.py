"""Built-in architecture plugins. moecore finds them by entry point, as it finds any other."""
