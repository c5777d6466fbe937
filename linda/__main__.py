from linda.server.command import main

main(prog_name="linda")
