"""The image's health check: exit with 0 if the daemon in this container is healthy."""

import os
import sys
from http.client import HTTPConnection, HTTPException

address = os.environ["STREAMCTX_LISTEN"].replace("0.0.0.0:", "127.0.0.1:").replace("[::]:", "[::1]:")
connection = HTTPConnection(address, timeout=4)
try:
    connection.request("GET", "/healthz")
    status = connection.getresponse().status
except (OSError, HTTPException) as error:
    sys.exit(f"no answer from {address}: {error}")
if status != 200:
    sys.exit(f"/healthz answered {status}")
