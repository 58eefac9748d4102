"""A host of images and sounds for the console to load."""

import io
import threading
import wave
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PICTURE = b'<svg xmlns="http://www.w3.org/2000/svg" width="200" height="100"><circle r="30" fill="grey"/></svg>'


def _second_of_sound():
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 1, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(8000))
    return sound.getvalue()


@contextmanager
def serving_media():
    """Yield a server's address, and the headers of each request that it gets."""
    files = dict.fromkeys(("/picture", "/street.svg"), ("image/svg+xml", PICTURE))
    files["/sound"], requests = ("audio/wav", _second_of_sound()), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(dict(self.headers))
            media_type, content = files.get(self.path, ("text/plain", b""))
            self.send_response(200 if content else 404)
            self.send_header("Content-Type", media_type)
            self.send_header("Content-Length", len(content))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()
