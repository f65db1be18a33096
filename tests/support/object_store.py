"""A stand-in for the part of S3's API that Arrow uses, with one bucket in memory. It checks no signature."""

import io
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

MODIFIED = "<LastModified>2027-01-01T00:00:00.000Z</LastModified>"


def unchunked(stream):
    chunks = []
    while size := int(stream.readline(), 16):
        chunks.append(stream.read(size))
        stream.readline()
    while stream.readline().strip():  # Trailers.
        pass
    return b"".join(chunks)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            body = unchunked(self.rfile)
        if self.headers.get("Content-Encoding") == "aws-chunked":
            body = unchunked(io.BytesIO(body))
        key, query = unquote(url.path).removeprefix("/bucket")[1:], dict(parse_qsl(url.query, True))
        status, content = self.on_object(key, query, body) if key else (200, self.listing(query))
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("ETag", '"0"')
        self.send_header("Last-Modified", "Fri, 01 Jan 2027 00:00:00 GMT")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    def listing(self, query):
        prefix, found = query.get("prefix", ""), {}
        for key, content in sorted(self.server.objects.copy().items()):
            first, slash, _ = key.removeprefix(prefix).partition("/")
            if key.startswith(prefix) and slash and "delimiter" in query:
                found[first] = f"<CommonPrefixes><Prefix>{escape(prefix + first)}/</Prefix></CommonPrefixes>"
            elif key.startswith(prefix):
                found[key] = (
                    f"<Contents><Key>{escape(key)}</Key><Size>{len(content)}</Size>{MODIFIED}</Contents>"
                )
        entries = "".join(found.values())
        return f"<ListBucketResult><KeyCount>{len(found)}</KeyCount>{entries}</ListBucketResult>".encode()

    def on_object(self, key, query, body):
        objects, uploads = self.server.objects, self.server.uploads
        match self.command:
            case "POST" if "uploads" in query:
                uploads[key] = {}
                return (
                    200,
                    b"<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>",
                )
            case "POST":
                objects[key] = b"".join(part for _, part in sorted(uploads.pop(key).items()))
                return 200, b"<CompleteMultipartUploadResult><ETag>0</ETag></CompleteMultipartUploadResult>"
            case "PUT" if "partNumber" in query:
                uploads[key][int(query["partNumber"])] = body
            case "PUT" if source := self.headers.get("x-amz-copy-source"):
                objects[key] = objects[unquote(source).partition("bucket/")[2]]
                return 200, f"<CopyObjectResult>{MODIFIED}</CopyObjectResult>".encode()
            case "PUT":
                objects[key] = body
            case "DELETE":
                objects.pop(key, None)
            case _ if key not in objects:
                return 404, b"<Error><Code>NoSuchKey</Code></Error>"
            case _ if wanted := self.headers.get("Range"):
                first, last = map(int, wanted.removeprefix("bytes=").split("-"))
                return 206, objects[key][first : last + 1]
            case _:
                return 200, objects[key]
        return 200, b""

    def log_message(self, *_):
        pass


@contextmanager
def object_store():
    """Gives the objects by key, and a template for their URIs. With a region, no client asks for one."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.objects, server.uploads = {}, {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        settings = f"endpoint_override=127.0.0.1:{server.server_port}&scheme=http&region=us-east-1"
        try:
            yield server.objects, "s3://ann:hunter2@bucket/{}?" + settings
        finally:
            server.shutdown()
