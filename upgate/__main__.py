from upgate.cli import main

main(prog_name="upgate")
