from tidewell.cli import main

main(prog_name="tidewell")
