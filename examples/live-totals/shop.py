"""A shop whose page shows each customer their own totals, live.

    tidewell serve --http-origin http://localhost:8000
    python examples/live-totals/shop.py

The shop only hands out tokens and records purchases. The totals go straight from Tidewell to the browser.
"""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import click
import psycopg

HERE = Path(__file__).parent
PRICES = {"tea": "2.50", "coffee": "3.20", "cake": "4.75"}


def shop(database, feeds):
    class Shop(BaseHTTPRequestHandler):
        def do_GET(self):
            path, given = self.asked()
            if path == "/":
                self.answer("text/html; charset=utf-8", (HERE / "index.html").read_bytes())
            elif path == "/feed" and "customer" in given:
                # A real shop would take the customer from its own login, and not from the address.
                filter = json.dumps({"customer": given["customer"]})
                minted = database.execute(
                    "SELECT tidewell.feed_token('spending', %s, '10 minutes')", [filter]
                )
                query = urlencode({"token": minted.fetchone()[0]})
                self.answer("text/plain", f"{feeds}/subscribe/spending?{query}".encode())
            else:
                self.send_error(404)

        def do_POST(self):
            path, given = self.asked()
            if path == "/buy" and "customer" in given and (item := given.get("item")) in PRICES:
                database.execute(
                    "INSERT INTO purchases VALUES (%s, %s, %s)", [given["customer"], item, PRICES[item]]
                )
                self.answer("text/plain", b"")
            else:
                self.send_error(404)

        def asked(self):
            address = urlsplit(self.path)
            return address.path, dict(parse_qsl(address.query))

        def answer(self, content_type, body):
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

    return Shop


@click.command()
@click.option("--dsn", default="postgresql://tidewell@127.0.0.1:5480/tidewell")
@click.option(
    "--feeds", default="http://127.0.0.1:5481", help="Tidewell's HTTP address, as a browser sees it."
)
@click.option("--port", default=8000)
def main(dsn, feeds, port):
    with psycopg.connect(dsn, autocommit=True) as database:
        database.execute((HERE / "schema.sql").read_text())
        with ThreadingHTTPServer(("127.0.0.1", port), shop(database, feeds)) as server:
            click.echo(f"Open http://localhost:{port} in two windows.")
            server.serve_forever()


if __name__ == "__main__":
    main()
