from longnote.cli import main

main()
