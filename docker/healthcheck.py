"""Exit with 0 if the service in this container is ready to compute."""

import os
import sys
from http.client import HTTPConnection  # Unlike urllib, it ignores the site's http_proxy.

port = os.environ.get("GPUSCREEN_PORT", "")  # Kubernetes may have put a URL there.
connection = HTTPConnection("127.0.0.1", int(port) if port.isdecimal() else 8000)
try:
    connection.request("GET", "/readyz")
    answer = connection.getresponse()
except OSError as error:
    sys.exit(f"The service does not answer: {error}")
print(answer.read().decode())
sys.exit(answer.status != 200)
