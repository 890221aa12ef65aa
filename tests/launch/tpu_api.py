"""As much of Google's TPU service as the real gcloud needs for one request with two workers."""

import http.client
import http.server
import json
import sys
import urllib.parse

PORT = 8080
requests, slice_states = {}, {}


class Service(http.server.BaseHTTPRequestHandler):
    def answer(self):
        url = urllib.parse.urlsplit(self.path)
        path = url.path.removeprefix("/v2/")
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        done = {"name": "projects/p/locations/z/operations/o", "done": True, "response": {}}
        match self.command, path.split("/")[4:]:
            case "GET", ["queuedResources"]:
                return {"queuedResources": list(requests.values())}
            case "POST", ["queuedResources"]:
                (name,) = urllib.parse.parse_qs(url.query)["queuedResourceId"]
                requests[name] = body | {"name": f"{path}/{name}", "state": {"state": "ACTIVE"}}
            case "GET", ["queuedResources", name]:
                return requests.get(name, {})
            case "DELETE", ["queuedResources", name]:  # A request lingers while its slices go.
                requests[name]["state"] = {"state": "SUSPENDING", "stateInitiator": "USER"}
            case "GET", ["nodes"]:
                found = {"apiVersion": "V2", "state": "READY", "health": "HEALTHY"} | slice_states
                return {"nodes": [found | {"name": f"{path}/{name}-0"} for name in requests]}
            case "POST", ["slice_states"]:  # Not Google's: this is how a test changes them.
                slice_states.update(body)
            case "GET", ["nodes", _]:
                hosts = [f"127.0.0.{n}" for n in (2, 3)]
                ends = [{"ipAddress": h, "accessConfig": {"externalIp": h}} for h in hosts]
                return {"id": "1", "apiVersion": "V2", "state": "READY", "networkEndpoints": ends}
            case "POST", ["nodes", _]:
                return {"guestAttributes": [{"queryValue": {"items": []}}] * 2}
            case "GET", [] if "/compute/" in path:
                return {"name": "p", "commonInstanceMetadata": {}}
        return done

    def do_GET(self):
        content = json.dumps(self.answer()).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_DELETE = do_GET


if __name__ == "__main__" and sys.argv[1:]:
    change = json.dumps(dict(word.split("=") for word in sys.argv[1:]))
    http.client.HTTPConnection("127.0.0.1", PORT).request(
        "POST", "/v2/-/-/-/-/slice_states", change
    )
elif __name__ == "__main__":
    server = http.server.HTTPServer(("127.0.0.1", PORT), Service)
    print("ready", flush=True)
    server.serve_forever()
