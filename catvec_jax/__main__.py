"""`python -m catvec_jax` is the `catvec` command."""

from catvec_jax.cli.main import main

if __name__ == "__main__":
    main()
