from nullcline.cli import main

main()
