from ksp_pipeline.cli.main import main

main()
