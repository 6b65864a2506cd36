"""A stand-in for ComfyUI, with the routes, checks and answers of its server.py and execution.py.

It has the nodes that the shipped graphs use, and draws a plain image of the size that a graph asks for.
"""

import asyncio
import io
import json
import threading
import uuid
from collections import deque

from aiohttp import web
from PIL import Image, PngImagePlugin

MP4 = b"\x00\x00\x00\x18ftypisom\x00\x00\x02\x00isomiso2"
OUT_OF_MEMORY = (
    "torch.OutOfMemoryError",
    "Allocation on device \nThis error means you ran out of memory on your GPU.",
)

_SIDE, _BATCH = (int, 16, 16384), (int, 1, 4096)
_EMPTY = {"width": _SIDE, "height": _SIDE, "batch_size": _BATCH}
_SHIFT = {"model": "MODEL", "shift": (float, 0, 100)}
_SAVE = {"images": "IMAGE", "filename_prefix": str}
_UNETS = ["qwen_image_2.1_int8_convrot", "z_image_turbo_bf16", "wan2.2_ti2v_5B_fp16"]
_CLIPS = ["qwen3vl_8b_int8_convrot", "qwen_3_4b", "umt5_xxl_fp8_e4m3fn_scaled"]
_VAES = ["qwen_image_2.1_vae_bf16", "ae", "wan2.2_vae"]


def _files(*names):
    return [f"{name}.safetensors" for name in names]


# Each node's inputs and outputs. An input is a link's type, a list of choices, `str`, or a number with its bounds.
# One that ends in `?` is optional.
NODES = {
    "CheckpointLoaderSimple": ({"ckpt_name": _files("sd_xl_base_1.0", "tuned")}, ["MODEL", "CLIP", "VAE"]),
    "UNETLoader": ({"unet_name": _files(*_UNETS), "weight_dtype": ["default", "fp8_e4m3fn"]}, ["MODEL"]),
    "CLIPLoader": (
        {"clip_name": _files(*_CLIPS), "type": ["lumina2", "wan", "qwen_image"], "device?": ["default", "cpu"]},
        ["CLIP"],
    ),
    "VAELoader": ({"vae_name": _files(*_VAES)}, ["VAE"]),
    "ModelSamplingAuraFlow": (_SHIFT, ["MODEL"]),
    "ModelSamplingSD3": (_SHIFT, ["MODEL"]),
    "CLIPTextEncode": ({"text": str, "clip": "CLIP"}, ["CONDITIONING"]),
    "TextEncodeQwenImage21": (
        {"clip": "CLIP", "prompt": str, "negative_prompt": str, "resolution": (int, 0, 4096), "vae?": "VAE"},
        ["CONDITIONING", "CONDITIONING", "LATENT"],
    ),
    "ConditioningZeroOut": ({"conditioning": "CONDITIONING"}, ["CONDITIONING"]),
    "EmptyLatentImage": (_EMPTY, ["LATENT"]),
    "EmptySD3LatentImage": (_EMPTY, ["LATENT"]),
    "Wan22ImageToVideoLatent": (
        _EMPTY | {"vae": "VAE", "length": (int, 1, 16384), "start_image?": "IMAGE"},
        ["LATENT"],
    ),
    "KSampler": (
        {"model": "MODEL", "positive": "CONDITIONING", "negative": "CONDITIONING", "latent_image": "LATENT"}
        | {"seed": (int, 0, 2**64 - 1), "steps": (int, 1, 10000), "cfg": (float, 0, 100), "denoise": (float, 0, 1)}
        | {"sampler_name": ["euler", "dpmpp_2m", "res_multistep", "uni_pc"], "scheduler": ["simple", "karras"]},
        ["LATENT"],
    ),
    "LoadImage": ({"image": str}, ["IMAGE", "MASK"]),
    "ImageScale": (
        {"image": "IMAGE", "width": (int, 0, 16384), "height": (int, 0, 16384)}
        | {
            "upscale_method": ["nearest-exact", "bilinear", "area", "bicubic", "lanczos"],
            "crop": ["disabled", "center"],
        },
        ["IMAGE"],
    ),
    "VAEEncode": ({"pixels": "IMAGE", "vae": "VAE"}, ["LATENT"]),
    "VAEDecode": ({"samples": "LATENT", "vae": "VAE"}, ["IMAGE"]),
    "CreateVideo": ({"images": "IMAGE", "fps": (float, 1, 120)}, ["VIDEO"]),
    "SaveImage": (_SAVE, ["IMAGE"]),
    "PreviewImage": ({"images": "IMAGE"}, ["IMAGE"]),
    "SaveVideo": (
        {"video": "VIDEO", "filename_prefix": str, "format": ["auto", "mp4"], "format.codec": ["auto", "h264"]},
        ["VIDEO"],
    ),
}
_OUTPUT_NODES = ("SaveImage", "PreviewImage", "SaveVideo")


def _fault(kind, message, details="", **extra_info):
    return {"type": kind, "message": message, "details": details, "extra_info": extra_info}


def _fault_in(graph, name, wanted, value):
    about = {"input_name": name, "received_value": value}
    if isinstance(value, list):
        given = NODES[graph[value[0]]["class_type"]][1][value[1]]
        if given != wanted:
            details = f"{name}, received_type({given}) mismatch input_type({wanted})"
            return _fault("return_type_mismatch", "Return type mismatch between linked nodes", details, input_name=name)
    elif isinstance(wanted, list) and value not in wanted:
        return _fault("value_not_in_list", "Value not in list", f"{name}: {value!r} not in {wanted}", **about)
    elif isinstance(wanted, tuple):
        kind, least, most = wanted
        try:
            value = kind(value)
        except (TypeError, ValueError):
            message = f"Failed to convert an input value to a {kind.__name__.upper()} value"
            return _fault("invalid_input_type", message, f"{name}, {value}", **about)
        if value < least:
            return _fault("value_smaller_than_min", f"Value {value} smaller than min of {least}", name, **about)
        if value > most:
            return _fault("value_bigger_than_max", f"Value {value} bigger than max of {most}", name, **about)
    return None


def _needed_for(graph, number):
    links = (value[0] for value in graph[number]["inputs"].values() if isinstance(value, list))
    return {number}.union(*(_needed_for(graph, link) for link in links))


def inputs_of(graph, kind):
    return next(node["inputs"] for node in graph.values() if node["class_type"] == kind)


class ComfyUi:
    """One job runs at a time, while `may_finish` allows it. `endings` says how the next jobs go wrong."""

    def __init__(self):
        self.graphs, self.headers, self.interrupted = {}, {}, []
        self.accepted = []  # Every id, as often as it was queued.
        self.files, self.uploads = {}, {}
        self.pending, self.running, self.history = deque(), None, {}
        self.may_finish, self.endings = lambda graph: True, deque()
        self.has_job_routes = self.takes_ids = True
        self.drops_next_receipt = False
        self.port, self._loop = 0, asyncio.new_event_loop()

    def __enter__(self):
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def stop(self):
        """The queue and the history are only in memory. Files stay."""
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()

    async def _start(self):
        app = web.Application(client_max_size=100 << 20)
        app.add_routes([web.post("/prompt", self._prompt), web.post("/upload/image", self._upload)])
        app.add_routes([web.get("/queue", self._queue), web.post("/queue", self._delete), web.get("/view", self._view)])
        app.add_routes([web.get("/history/{id}", self._entry), web.post("/interrupt", self._interrupt)])
        app.add_routes([web.post("/api/jobs/{id}/cancel", self._cancel)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, reuse_address=True).start()
        self.port, self._worker = self._runner.addresses[0][1], asyncio.create_task(self._work())

    async def _stop(self):
        self._worker.cancel()
        await self._runner.cleanup()
        self.pending, self.running, self.history = deque(), None, {}

    def _validate(self, graph):
        """The error, the outputs that are sound, and each node's faults."""
        for number, node in graph.items():
            if (kind := node.get("class_type")) not in NODES:
                message = f"Node '{kind}' not found. The custom node may not be installed."
                return _fault("missing_node_type", message, f"Node ID '#{number}'", class_type=kind), [], {}
        if not (outputs := [number for number, node in graph.items() if node["class_type"] in _OUTPUT_NODES]):
            return _fault("prompt_no_outputs", "Prompt has no outputs"), [], {}
        sound, faulty = [], {}
        for output in outputs:
            found = {n: faults for n in _needed_for(graph, output) if (faults := list(self._faults(graph, graph[n])))}
            sound += [output] * (not found)
            for number, faults in found.items():
                entry = {"errors": faults, "dependent_outputs": [], "class_type": graph[number]["class_type"]}
                faulty.setdefault(number, entry)["dependent_outputs"].append(output)
        error = None if sound else _fault("prompt_outputs_failed_validation", "Prompt outputs failed validation")
        return error, sound, faulty

    def _faults(self, graph, node):
        for key, wanted in NODES[node["class_type"]][0].items():
            if (name := key.removesuffix("?")) in node["inputs"]:
                yield from filter(None, [_fault_in(graph, name, wanted, node["inputs"][name])])
            elif name == key:
                yield _fault("required_input_missing", "Required input is missing", name, input_name=name)
        if node["class_type"] == "LoadImage" and (image := node["inputs"].get("image")) not in self.uploads:
            details = f"image - Invalid image file: {image}"
            yield _fault("custom_validation_failed", "Custom validation failed for node", details, input_name="image")

    async def _prompt(self, request):
        body, self.headers = await request.json(), request.headers
        job = (self.takes_ids and body.get("prompt_id")) or str(uuid.uuid4())
        assert job == str(uuid.UUID(job))
        error, outputs, faulty = self._validate(body["prompt"])
        if error:
            return web.json_response({"error": error, "node_errors": faulty}, status=400)
        self.graphs[job] = body["prompt"]
        self.pending.append([len(self.accepted), job, body["prompt"], {}, outputs])
        self.accepted.append(job)
        if self.drops_next_receipt:
            self.drops_next_receipt = False
            request.transport.abort()
        return web.json_response({"prompt_id": job, "number": len(self.accepted) - 1, "node_errors": faulty})

    async def _upload(self, request):
        form = await request.post()
        stored = {"name": form["image"].filename, "subfolder": form.get("subfolder", ""), "type": "input"}
        self.uploads[f"{stored['subfolder']}/{stored['name']}".lstrip("/")] = form["image"].file.read()
        return web.json_response(stored)

    async def _queue(self, _):
        running = [self.running] if self.running else []
        return web.json_response({"queue_running": running, "queue_pending": list(self.pending)})

    async def _entry(self, request):
        job = request.match_info["id"]
        return web.json_response({job: self.history[job]} if job in self.history else {})

    async def _view(self, request):
        content = self.files.get(tuple(request.query.get(key) for key in ("type", "subfolder", "filename")))
        return web.Response(status=404) if content is None else web.Response(body=content)

    async def _delete(self, request):
        unwanted = (await request.json()).get("delete", ())
        self.pending = deque(item for item in self.pending if item[1] not in unwanted)
        return web.Response()

    async def _interrupt(self, request):
        job = (await request.json()).get("prompt_id")
        if self.running and (job in (None, self.running[1]) or not self.takes_ids):
            self._stop_running()
        return web.Response()

    async def _cancel(self, request):
        if not self.has_job_routes:
            return web.Response(status=405)  # The page's static files take every other path.
        job, before = request.match_info["id"], len(self.pending)
        self.pending = deque(item for item in self.pending if item[1] != job)
        if is_running := bool(self.running and self.running[1] == job):
            self._stop_running()
        return web.json_response({"cancelled": is_running or len(self.pending) < before})

    def _stop_running(self):
        self.interrupted.append(self.running[1])
        self._end("execution_interrupted")

    async def _work(self):
        while True:
            await asyncio.sleep(0.02)
            self.running = self.running or (self.pending.popleft() if self.pending else None)
            if self.running and self.may_finish(self.running[2]):
                self._execute(self.endings.popleft() if self.endings else None)

    def _execute(self, ending):
        """An ending is "crash", an exception's type and message, or the bytes to save."""
        graph, outputs = self.running[2], self.running[4]
        if ending == "crash":
            self.pending, self.running, self.history = deque(), None, {}
        elif isinstance(ending, tuple):
            self._end("execution_error", exception_type=ending[0], exception_message=ending[1], traceback=[])
        else:
            self._end("execution_success", {number: self._save(graph, graph[number], ending) for number in outputs})

    def _save(self, graph, node, content):
        folder, _, name = node["inputs"].get("filename_prefix", "ComfyUI_temp").rpartition("/")
        is_video, kind = node["class_type"] == "SaveVideo", "temp" if node["class_type"] == "PreviewImage" else "output"
        file = {"filename": f"{name}_00001_.{'mp4' if is_video else 'png'}", "subfolder": folder, "type": kind}
        self.files[kind, folder, file["filename"]] = content or (MP4 if is_video else _drawn(graph))
        return {"images": [file]} | ({"animated": [True]} if is_video else {})

    def _end(self, event, outputs=None, **told):
        item, self.running, is_done = self.running, None, event == "execution_success"
        where = {} if is_done else {"node_id": "5", "node_type": "KSampler", "executed": []}
        messages = [["execution_start", {"prompt_id": item[1]}], [event, {"prompt_id": item[1]} | where | told]]
        status = {"status_str": "success" if is_done else "error", "completed": is_done, "messages": messages}
        self.history[item[1]] = {"prompt": item, "outputs": outputs or {}, "status": status, "meta": {}}


def _drawn(graph):
    size = next((n["inputs"]["width"], n["inputs"]["height"]) for n in graph.values() if "width" in n["inputs"])
    (metadata := PngImagePlugin.PngInfo()).add_text("prompt", json.dumps(graph))
    colour = tuple((inputs_of(graph, "KSampler")["seed"] % 2**24).to_bytes(3))
    Image.new("RGB", size, colour).save(encoded := io.BytesIO(), "PNG", pnginfo=metadata, compress_level=1)
    return encoded.getvalue()
