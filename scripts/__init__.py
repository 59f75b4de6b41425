"""Scripts that make files which are kept in the repository. Run each with `python -m scripts.NAME`."""
