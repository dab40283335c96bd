from spanlife.cli import main

main()
