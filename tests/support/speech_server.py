"""A speech endpoint with the rules of vLLM-Omni's Qwen3-TTS: a server has one checkpoint, and that does one task."""

import base64
import io
import json
import threading
import wave
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PRESETS = ["ryan", "vivian"]


def wav(seconds, rate=24_000, channels=1, level=9):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((channels, 2, rate, 0, "NONE", ""))
        sound.writeframes(bytes([0, level]) * channels * round(seconds * rate))
    return file.getvalue()


def _complaint(checkpoint, body):
    task = body.get("task_type", "CustomVoice")
    if task != checkpoint:
        return f"the {checkpoint} checkpoint cannot do {task}"
    if task == "CustomVoice" and body.get("voice") not in PRESETS:
        return "no such voice"
    if task == "VoiceDesign" and not body.get("instructions"):
        return "no instructions"
    if task == "Base" and not (body.get("ref_text") and base64.b64decode(body["ref_audio"].partition(",")[2])):
        return "nothing to clone"
    return None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(200, json.dumps({"voices": PRESETS}).encode(), {"Content-Type": "application/json"})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body | {"path": self.path, "key": self.headers["Authorization"]})
        fault = self.server.faults.pop(0) if self.server.faults else None
        if callable(fault):
            fault()
        elif isinstance(fault, int) or (complaint := _complaint(self.server.checkpoint, body)):
            error = {"error": {"message": "busy" if fault else complaint}}
            self._answer(fault or 400, json.dumps(error).encode(), {"Content-Type": "application/json"})
        else:
            self._answer(200, wav(1, level=len(self.server.requests)), {"Content-Type": "audio/wav", **(fault or {})})

    def _answer(self, status, content, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


class Speech(ThreadingHTTPServer):
    """Each of `faults` spoils one request: a status, extra headers, or a function to call before hanging up."""

    def __init__(self, checkpoint):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.checkpoint, self.requests, self.faults = checkpoint, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
