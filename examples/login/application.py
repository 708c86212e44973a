"""A login form's back end on loopback. Every user's password is `correct`.

/login answers a wrong password with 401. /login.html always answers 200, as many web forms do.
Both mark a success with `X-Login: ok`.

Usage: python3 application.py [PORT]
"""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs


class Login(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        form = parse_qs(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        is_right = form.get("password") == ["correct"]
        self.send_response(200 if is_right or self.path == "/login.html" else 401)
        if is_right:
            self.send_header("X-Login", "ok")
        self.send_header("Content-Length", "0")
        self.end_headers()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 9000), Login)
    print(f"The application listens on http://127.0.0.1:{server.server_port}", file=sys.stderr, flush=True)
    server.serve_forever()
