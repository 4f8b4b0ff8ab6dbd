"""`catvec conform`. The kit defines the options."""

import typer


def conform(ctx: typer.Context) -> None:
    """Check catvec_jax, or your own implementation, against the reference."""
    from catvec_reference.conform.main import main

    raise typer.Exit(main(ctx.args))
