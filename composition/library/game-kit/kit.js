// A small canvas game kit. README.md beside this file is its manual.
// It is a classic script, because browsers load no modules from file:// addresses.
const Kit = (() => {
  "use strict";

  const STEP = 1 / 60;
  const LONGEST_FRAME = 0.25; // After a stall, the game slows down rather than leaps.
  const STICK_REACH = 48; // In screen pixels, so that it suits a thumb at any scale.
  const KEYS = {
    left: ["ArrowLeft", "KeyA"],
    right: ["ArrowRight", "KeyD"],
    up: ["ArrowUp", "KeyW"],
    down: ["ArrowDown", "KeyS"],
    action: ["Space", "Enter"],
    pause: ["KeyP", "Escape"],
    mute: ["KeyM"],
    pointer: [],
  };
  const SOUNDS = {
    coin: { from: 880, to: 1760, seconds: 0.12, wave: "triangle" },
    jump: { from: 220, to: 660, seconds: 0.16, wave: "square" },
    shoot: { from: 900, to: 180, seconds: 0.14, wave: "sawtooth" },
    hit: { from: 180, to: 40, seconds: 0.3, wave: "sawtooth" },
    win: { from: 330, to: 1320, seconds: 0.6, wave: "triangle" },
    lose: { from: 330, to: 55, seconds: 0.8, wave: "square" },
  };

  const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
  const lerp = (from, to, share) => from + (to - from) * share;
  const random = (low = 0, high = 1) => lerp(low, high, Math.random());
  const pick = (list) => list[Math.floor(random(0, list.length))];
  const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

  function named(table, name, kind) {
    if (Object.hasOwn(table, name)) return table[name];
    throw new Error(`No ${kind} "${name}". There are: ${Object.keys(table).join(", ")}.`);
  }

  // Collisions. A circle is a box of no size with a radius around it, so one test serves all pairs.

  // A size under its long name would otherwise make a point, which silently hits nothing.
  const LONG_NAMES = { w: "width", h: "height", r: "radius" };
  const sizeOf = (body, size) => body[size] ?? body[LONG_NAMES[size]] ?? 0;

  function hits(a, b) {
    const gap = (at, size) => Math.max(0, Math.abs(a[at] - b[at]) - (sizeOf(a, size) + sizeOf(b, size)) / 2);
    return Math.hypot(gap("x", "w"), gap("y", "h")) <= sizeOf(a, "r") + sizeOf(b, "r");
  }

  function pushOut(mover, solid) {
    const half = (body, size) => sizeOf(body, size) / 2 + sizeOf(body, "r");
    const depth = (at, size) => half(mover, size) + half(solid, size) - Math.abs(mover[at] - solid[at]);
    const [across, down] = [depth("x", "w"), depth("y", "h")];
    if (across <= 0 || down <= 0) return null;
    if (across < down) {
      mover.x += mover.x < solid.x ? -across : across;
      return mover.x < solid.x ? "left" : "right";
    }
    mover.y += mover.y < solid.y ? -down : down;
    return mover.y < solid.y ? "top" : "bottom";
  }

  // Pictures

  function sprite(rows, palette) {
    const size = { width: Math.max(...rows.map((row) => row.length)), height: rows.length };
    const canvas = Object.assign(document.createElement("canvas"), size);
    const ctx = canvas.getContext("2d");
    for (const [y, row] of rows.entries()) {
      for (const [x, letter] of [...row].entries()) {
        ctx.fillStyle = palette[letter] ?? "transparent";
        ctx.fillRect(x, y, 1, 1);
      }
    }
    return canvas;
  }

  function image(src) {
    return Object.assign(new Image(), { src, onerror: () => console.error(`The image ${src} did not load.`) });
  }

  const fillOf = (style) => (typeof style === "string" ? style : (style.fill ?? style.color));

  function makePen(ctx, width, height) {
    function placed(x, y, style, paint) {
      const { stroke, line = 2, alpha = 1, angle = 0, glow = 0 } = style;
      const paints = { fill: fillOf(style) ?? (stroke ? null : "#fff"), stroke };
      ctx.save();
      ctx.translate(x, y);
      ctx.rotate(angle);
      ctx.globalAlpha *= clamp(alpha, 0, 1);
      Object.assign(ctx, { fillStyle: paints.fill, strokeStyle: stroke, lineWidth: line, lineJoin: "round" });
      Object.assign(ctx, { lineCap: "round", shadowBlur: glow, shadowColor: glow ? (stroke ?? paints.fill) : "" });
      paint(paints);
      ctx.restore();
    }
    const shape = (x, y, style, trace) =>
      placed(x, y, style, ({ fill, stroke }) => {
        ctx.beginPath();
        trace();
        if (fill) ctx.fill();
        if (stroke) ctx.stroke();
      });
    const through = (points) => points.forEach(([x, y]) => ctx.lineTo(x, y));

    return {
      ctx,
      rect: (x, y, w, h, style = {}) => shape(x, y, style, () => ctx.roundRect(-w / 2, -h / 2, w, h, style.round ?? 0)),
      circle: (x, y, r, style = {}) => shape(x, y, style, () => ctx.arc(0, 0, Math.max(0, r), 0, 2 * Math.PI)),
      polygon: (x, y, points, style = {}) => shape(x, y, style, () => (through(points), ctx.closePath())),
      line: (x1, y1, x2, y2, style = {}) =>
        shape(0, 0, { stroke: fillOf(style) ?? "#fff", ...style }, () => through([[x1, y1], [x2, y2]])),
      text: (text, x, y, style = {}) =>
        placed(x, y, style, ({ fill, stroke }) => {
          const { size = 24, weight = 700, font = "system-ui, sans-serif", align = "center" } = style;
          Object.assign(ctx, { font: `${weight} ${size}px ${font}`, textAlign: align, textBaseline: "middle" });
          for (const [row, words] of String(text).split("\n").entries()) {
            if (stroke) ctx.strokeText(words, 0, row * size * 1.25);
            if (fill) ctx.fillText(words, 0, row * size * 1.25);
          }
        }),
      sprite: (picture, x, y, style = {}) =>
        placed(x, y, style, () => {
          if (picture instanceof Image && !picture.naturalWidth) return;
          const { scale = 1, flip = false } = style;
          ctx.imageSmoothingEnabled = picture instanceof Image;
          ctx.scale(flip ? -scale : scale, scale);
          ctx.drawImage(picture, -picture.width / 2, -picture.height / 2);
        }),
      sky(...colours) {
        const gradient = ctx.createLinearGradient(0, 0, 0, height);
        colours.forEach((colour, index) => gradient.addColorStop(index / Math.max(1, colours.length - 1), colour));
        this.rect(width / 2, 0, width * 2, height * 4, { fill: gradient });
      },
    };
  }

  // Input. A press is kept until a step has seen it, so that none is lost between steps.

  function makeInput(canvas, width, height, keys) {
    const [held, pressed, pointer] = [new Set(), new Set(), { x: width / 2, y: height / 2, down: false }];
    const codesOf = (name) => [name, ...named(keys, name, "input")];
    let drag = null;

    function follow({ clientX, clientY }) {
      const box = canvas.getBoundingClientRect();
      pointer.x = ((clientX - box.left) * width) / box.width;
      pointer.y = ((clientY - box.top) * height) / box.height;
    }
    function letGo() {
      [drag, pointer.down] = [null, false];
      held.delete("pointer");
    }

    addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !Object.values(keys).flat().includes(event.code)) return;
      event.preventDefault();
      if (!event.repeat) pressed.add(event.code);
      held.add(event.code);
    });
    addEventListener("keyup", (event) => held.delete(event.code));
    addEventListener("blur", () => (held.clear(), letGo()));
    addEventListener("pointerdown", (event) => {
      if (drag) return void pressed.add("action");
      follow(event);
      drag = { id: event.pointerId, fromX: event.clientX, fromY: event.clientY, x: 0, y: 0, hasMoved: false };
      pointer.down = true;
      held.add("pointer");
      pressed.add("pointer");
    });
    addEventListener("pointermove", (event) => {
      if (!drag || drag.id === event.pointerId) follow(event);
      if (drag?.id !== event.pointerId) return;
      [drag.x, drag.y] = [(event.clientX - drag.fromX) / STICK_REACH, (event.clientY - drag.fromY) / STICK_REACH];
      drag.hasMoved ||= Math.hypot(drag.x, drag.y) > 0.2;
    });
    addEventListener("pointerup", (event) => {
      if (drag?.id !== event.pointerId) return;
      if (!drag.hasMoved) pressed.add("action");
      letGo();
    });
    addEventListener("pointercancel", letGo);

    const stick = () => (drag?.hasMoved ? drag : { x: 0, y: 0 });
    const isKeyed = (name) => codesOf(name).some((code) => held.has(code));
    const lean = (name) => ({ left: -stick().x, right: stick().x, up: -stick().y, down: stick().y })[name] ?? 0;
    const input = {
      pointer,
      held: (name) => isKeyed(name) || lean(name) > 0.5,
      pressed: (name) => codesOf(name).some((code) => pressed.has(code)),
      axis() {
        const [x, y] = [isKeyed("right") - isKeyed("left") + stick().x, isKeyed("down") - isKeyed("up") + stick().y];
        const length = Math.max(1, Math.hypot(x, y));
        return { x: x / length, y: y / length };
      },
    };
    return [input, () => pressed.clear()];
  }

  // Sound

  let audio;

  function beep({ from = 440, to = from, seconds = 0.15, wave = "triangle", volume = 0.12 }) {
    if (navigator.userActivation?.hasBeenActive === false) return; // Browsers allow no sound before that.
    audio ??= new AudioContext();
    audio.resume();
    const [tone, level] = [new OscillatorNode(audio, { type: wave }), new GainNode(audio)];
    const now = audio.currentTime;
    tone.frequency.setValueAtTime(from, now).exponentialRampToValueAtTime(Math.max(1, to), now + seconds);
    level.gain.setValueAtTime(volume, now).exponentialRampToValueAtTime(0.001, now + seconds);
    tone.connect(level).connect(audio.destination);
    tone.start();
    tone.stop(now + seconds);
  }

  // The game

  function makeCanvas(width, height, background) {
    const canvas = document.body.appendChild(document.createElement("canvas"));
    Object.assign(document.documentElement.style, { background, height: "100%", touchAction: "none" });
    canvas.style.cssText = "position: fixed; inset: 0; margin: auto; user-select: none";
    function fit() {
      const scale = Math.min(innerWidth / width, innerHeight / height);
      Object.assign(canvas.style, { width: `${width * scale}px`, height: `${height * scale}px` });
      canvas.width = Math.round(width * scale * Math.min(2, devicePixelRatio));
      canvas.height = Math.round(height * scale * Math.min(2, devicePixelRatio));
    }
    addEventListener("resize", fit);
    fit();
    return canvas;
  }

  function makeGame({ width = 800, height = 500, background = "#0b1020", keys = {} } = {}) {
    const canvas = makeCanvas(width, height, background);
    const pen = makePen(canvas.getContext("2d"), width, height);
    const [input, forgetPresses] = makeInput(canvas, width, height, { ...KEYS, ...keys });
    const scenes = {};
    let [sparks, shaking, best, owed, lastFrame] = [[], 0, 0, 0, null];

    function step() {
      if (input.pressed("mute")) game.muted = !game.muted;
      if (input.pressed("pause")) game.paused = !game.paused;
      if (!game.paused) {
        game.time += STEP;
        scenes[game.current].update?.(STEP);
        for (const spark of sparks) {
          spark.x += spark.vx * STEP;
          spark.y += spark.vy * STEP;
          spark.left -= STEP / spark.seconds;
        }
        sparks = sparks.filter((spark) => spark.left > 0);
        shaking *= 0.88;
      }
      forgetPresses();
    }

    function draw() {
      pen.ctx.setTransform(canvas.width / width, 0, 0, canvas.height / height, 0, 0);
      pen.rect(width / 2, height / 2, width, height, { fill: background });
      if (!game.paused) pen.ctx.translate(random(-shaking, shaking), random(-shaking, shaking));
      scenes[game.current].draw?.(pen);
      for (const { x, y, size, left, fill } of sparks) pen.circle(x, y, size * left, { fill, alpha: left });
      if (game.paused) {
        pen.rect(width / 2, height / 2, width, height, { fill: "#000", alpha: 0.6 });
        pen.text("Paused. Press P.", width / 2, height / 2, { size: 32 });
      }
    }

    // The next frame is asked for last, so an error stops the game and is reported once.
    function frame(now) {
      owed += Math.min(LONGEST_FRAME, (now - (lastFrame ?? now)) / 1000);
      for (lastFrame = now; owed >= STEP; owed -= STEP) step();
      draw();
      requestAnimationFrame(frame);
    }

    const game = {
      width, height, input, time: 0, current: null, paused: false, muted: false,
      scene: (name, scene) => (scenes[name] = scene),
      go(name, data) {
        const scene = named(scenes, name, "scene");
        if (game.current === null) requestAnimationFrame(frame);
        Object.assign(game, { current: name, time: 0 });
        scene.enter?.(data);
      },
      advance(seconds) {
        for (let steps = Math.round(seconds / STEP); steps > 0; steps--) step();
      },
      burst(x, y, { fill = "#fff", count = 16, speed = 180, size = 4, seconds = 0.6 } = {}) {
        for (let made = 0; made < count && sparks.length < 2000; made++) {
          const [angle, pace] = [random(0, 2 * Math.PI), random(0.2, 1) * speed];
          sparks.push({ x, y, vx: Math.cos(angle) * pace, vy: Math.sin(angle) * pace, fill, size, seconds, left: 1 });
        }
      },
      shake(pixels = 8) {
        if (!matchMedia("(prefers-reduced-motion: reduce)").matches) shaking = Math.max(shaking, pixels);
      },
      sound(sound) {
        const recipe = typeof sound === "string" ? named(SOUNDS, sound, "sound") : sound;
        if (!game.muted) beep(recipe);
      },
      best(score = 0) {
        const key = `best score of ${location.pathname}`;
        best = Math.max(best, score);
        try {
          best = Math.max(best, Number(localStorage.getItem(key)) || 0);
          if (score) localStorage.setItem(key, best);
        } catch {
          // Where storage is blocked, the best score lasts until the page closes.
        }
        return best;
      },
    };
    return game;
  }

  return { game: makeGame, sprite, image, hits, pushOut, clamp, lerp, random, pick, distance };
})();
