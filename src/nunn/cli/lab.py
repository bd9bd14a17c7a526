"""nunn-lab: starts the lab's server and opens its page."""

import signal
import threading
import webbrowser

import click

from nunn.cli.common import PATH_TEXT, define_command, limit_blas_threads, resolve_model_path
from nunn.cli.signals import STOP_SIGNALS
from nunn.files import expand_path


@define_command("nunn-lab")
@click.option(
    "-l",
    "--load",
    type=PATH_TEXT,
    metavar="MODEL",
    help="Start with this model, not the bundled one.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="Listen on this port of 127.0.0.1. Default: any free one.",
)
@click.option("--no_browser", is_flag=True, help="Only print the page's URL.")
def main(load: str | None, port: int, no_browser: bool) -> None:
    """Draw digits, look inside a network, follow backpropagation and train, in your browser.

    The page works offline, and only this computer can reach it.
    """
    limit_blas_threads()  # Training has threads of its own.
    import cv2

    from nunn.lab.server import Server

    cv2.setNumThreads(1)  # On a drawing, waking its threads takes longer than the work.
    server = Server(expand_path(resolve_model_path(load)) if load else None, port)
    for number in STOP_SIGNALS:  # SIGTERM and SIGHUP shut down as Ctrl-C does.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    try:
        click.echo(server.url)
        click.echo("The lab is at the URL above. Press Ctrl-C to end it.", err=True)
        if not no_browser:
            # Some browsers do not return until they are closed.
            arguments = [server.one_time_url]
            threading.Thread(target=webbrowser.open, args=arguments, daemon=True).start()
        server.serve()
    finally:
        if run := server.state.run_store.get_active_run():
            click.echo(
                f"Saving {run.name} after this epoch; it can be resumed in the lab.", err=True
            )
        server.state.run_store.close()
