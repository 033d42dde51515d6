"""`python -m pipeline` is the `svm-pipeline` command."""

from pipeline.cli.main import main

if __name__ == "__main__":
    main()
