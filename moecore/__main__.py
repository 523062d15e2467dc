from moecore.cli import main

main()
