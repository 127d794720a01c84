from gaussmix.cli.main import main

main()
