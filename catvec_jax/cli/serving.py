"""The command that answers over HTTP: `serve`."""

import ipaddress
import socket
from importlib.util import find_spec
from typing import Annotated

from catvec_jax.cli import options as o
from catvec_jax.cli.options import option
from catvec_jax.cli.terminal import note
from catvec_jax.errors import CatvecError


def serve(
    model: o.ModelPath,
    port: Annotated[int, option("0 takes any that is free.", min=0, max=65535)] = 8000,
    host: Annotated[str, option("The address. Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None,
        option(
            "The secret that clients must send. The variable keeps it out of the process list.",
            envvar="CATVEC_TOKEN",
        ),
    ] = None,
) -> None:
    """Answer POST /predict, /embed and /similar, and take up the model whenever it is updated."""
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise CatvecError('Serving needs the extra `serve`. Install it: pip install ".[serve]"')
    import uvicorn

    from catvec_jax.adapters.server.app import make_app

    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if token is None and not ipaddress.ip_address(address[0]).is_loopback:
            raise CatvecError(
                f"Other machines could reach {host}, so it needs a token. Set CATVEC_TOKEN to a "
                "long random secret, or leave out --host."
            )
        app, listener = make_app(model, token), socket.create_server(address, family=family)
    except OSError as error:
        raise CatvecError(
            f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from error
    with listener:
        # Or each answer would wait 40 ms between its head and its body.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        shown = f"[{host}]" if ":" in host else host
        note(f"Serving {model} at http://{shown}:{listener.getsockname()[1]}")
        config = uvicorn.Config(app, access_log=False, log_level="warning", ws="none")
        uvicorn.Server(config).run([listener])
