from relgraph.cli.main import main

main()
