from linda.cli.main import main

main(prog_name="linda")
