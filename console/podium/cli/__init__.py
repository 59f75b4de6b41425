"""The `podium` command."""


def main() -> None:
    from podium.cli.app import main as run

    run()
