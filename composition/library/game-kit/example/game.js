// Firefly: gather sparks until dawn. Each one lengthens your chain, and a bat breaks it. Dash to scatter bats.
const game = Kit.game({ width: 800, height: 500, background: "#070a1c" });
const { width: W, height: H, input } = game;
const { clamp, distance, hits, lerp, random } = Kit;

const NIGHT_SECONDS = 60;
const DASH = { seconds: 0.22, rest: 1.4, speed: 760 };
const [GOLD, MINT, ROSE, PALE] = ["#ffd76a", "#9dffc9", "#ff6b8b", "#c9d2ff"];

const BAT_COLOURS = { b: "#9a7be0", d: "#5b44a3", e: "#ff4d6d" };
const BAT_FRAMES = [
  ["d.........d", "dd..b.b..dd", "ddd.bbb.ddd", ".dddebeddd.", "..d.bbb.d..", ".....b....."],
  ["...........", "....b.b....", "..ddbbbdd..", ".dddebeddd.", "ddd.bbb.ddd", "d....b....d"],
].map((rows) => Kit.sprite(rows, BAT_COLOURS));
const HEART = Kit.sprite([".rr.rr.", "rrrrrrr", "rrrrrrr", ".rrrrr.", "..rrr..", "...r..."], { r: ROSE });

const stars = Array.from({ length: 70 }, () => ({ x: random(0, W), y: random(0, H * 0.7), phase: random(0, 7) }));
const forests = [["#1b2250", 70, 30], ["#0c1130", 25, 46]].map(([fill, rise, gap]) => ({
  fill,
  rise,
  trees: Array.from({ length: W / gap + 2 }, (_, n) => ({ x: n * gap + random(-9, 9), tall: random(1.3, 2.6) * gap })),
}));

function drawNight(pen, dawn) {
  pen.sky("#070a1c", "#1c1f55", "#4a3277");
  pen.ctx.globalAlpha = dawn ** 2 * 0.8;
  pen.sky("#23306e", "#a4558a", "#ffb070");
  pen.ctx.globalAlpha = 1;
  for (const { x, y, phase } of stars) {
    pen.circle(x, y, 1.1, { alpha: (0.55 + 0.4 * Math.sin(game.time * 2 + phase)) * (1 - dawn * 0.8) });
  }
  pen.circle(660, lerp(110, 330, dawn), 34, { fill: "#eef0ff", glow: 50, alpha: 1 - dawn * 0.6 });
  for (const { fill, rise, trees } of forests) {
    pen.rect(W / 2, H, W + 40, rise * 2, { fill });
    for (const { x, tall } of trees) pen.polygon(x, H - rise + 1, [[-tall / 3, 0], [0, -tall], [tall / 3, 0]], { fill });
  }
}

function drawFirefly(pen, x, y, fill) {
  const flap = Math.sin(game.time * 45) * 0.35;
  pen.circle(x, y, 30, { fill, alpha: 0.1 });
  for (const side of [-1, 1]) pen.rect(x + side * 9, y - 9, 17, 7, { round: 4, alpha: 0.7, angle: side * (flap - 0.6) });
  pen.circle(x, y, 10, { fill, glow: 28 });
  for (const side of [-1, 1]) pen.circle(x + side * 3.5, y - 1, 1.6, { fill: "#10142e" });
}

const newSpark = () => ({ x: random(50, W - 50), y: random(80, H - 70), r: 14, phase: random(0, 7) });

function newBat(target, dawn) {
  const from = { x: Kit.pick([-30, W + 30]), y: random(40, H - 60) };
  const pace = (random(110, 170) + dawn * 130) / distance(from, target);
  return { ...from, r: 12, vx: (target.x - from.x) * pace, vy: (target.y - from.y) * pace, phase: random(0, 7) };
}

game.scene("title", {
  update() {
    if (input.pressed("action")) game.go("play");
  },
  draw(pen) {
    drawNight(pen, 0);
    drawFirefly(pen, W / 2 + Math.sin(game.time * 1.3) * 70, 95 + Math.sin(game.time * 2.6) * 14, MINT);
    pen.text("FIREFLY", W / 2, 180, { size: 76, weight: 900, fill: GOLD, glow: 24 });
    pen.text("Gather sparks until dawn. Dash through the bats.", W / 2, 242, { size: 20, weight: 500 });
    pen.text("Arrows or drag to fly. Space or tap to dash.", W / 2, 272, { size: 17, weight: 500, fill: PALE });
    pen.text("Press Space or tap", W / 2, 330, { fill: MINT, alpha: 0.7 + 0.3 * Math.sin(game.time * 4) });
  },
});

const play = game.scene("play", {
  enter() {
    this.player = { x: W / 2, y: H / 2, r: 9, vx: 0, vy: 0, dashedAt: -DASH.rest, safeUntil: 0 };
    Object.assign(this, { score: 0, lives: 3, chain: [], bats: [], popups: [], nextBat: 1.5 });
    this.sparks = Array.from({ length: 3 }, newSpark);
  },

  get multiplier() {
    return 1 + Math.floor(this.chain.length / 4);
  },

  update(dt) {
    this.fly(dt);
    for (const spark of this.sparks.filter((spark) => hits(spark, this.player))) {
      this.award(10, spark, GOLD);
      game.sound({ from: 520 + this.chain.length * 35, to: 1040 + this.chain.length * 70 });
      this.chain.push({ x: spark.x, y: spark.y });
      Object.assign(spark, newSpark());
    }
    this.moveBats(dt);
    this.popups = this.popups.filter((popup) => game.time - popup.at < 0.8);
    if (this.lives <= 0 || game.time >= NIGHT_SECONDS) {
      game.go("over", { score: this.score + this.lives * 100, survived: this.lives > 0 });
    }
  },

  fly(dt) {
    const { player } = this;
    const wish = input.axis();
    const heading = wish.x || wish.y ? Math.atan2(wish.y, wish.x) : Math.atan2(player.vy, player.vx);
    if (input.pressed("action") && game.time - player.dashedAt >= DASH.rest) {
      Object.assign(player, { vx: Math.cos(heading) * DASH.speed, vy: Math.sin(heading) * DASH.speed });
      player.dashedAt = game.time;
      game.sound("jump");
    }
    player.isDashing = game.time - player.dashedAt < DASH.seconds;
    if (player.isDashing) {
      game.burst(player.x, player.y, { fill: MINT, count: 3, speed: 50 });
    } else {
      player.vx = lerp(player.vx, wish.x * 290, 9 * dt);
      player.vy = lerp(player.vy, wish.y * 290, 9 * dt);
    }
    player.x = clamp(player.x + player.vx * dt, 12, W - 12);
    player.y = clamp(player.y + player.vy * dt, 12, H - 12);
    this.chain.forEach((link, n) => {
      const ahead = this.chain[n - 1] ?? player;
      const pull = Math.max(0, 1 - 14 / distance(link, ahead));
      Object.assign(link, { x: lerp(link.x, ahead.x, pull), y: lerp(link.y, ahead.y, pull) });
    });
  },

  moveBats(dt) {
    const { player } = this;
    const dawn = game.time / NIGHT_SECONDS;
    if (game.time >= this.nextBat) {
      this.bats.push(newBat(player, dawn));
      this.nextBat += lerp(1.3, 0.4, dawn);
    }
    for (const bat of this.bats) {
      bat.x += bat.vx * dt;
      bat.y += (bat.vy + Math.sin(game.time * 5 + bat.phase) * 70) * dt;
      if (player.isDashing && distance(bat, player) < 36) {
        bat.isGone = true;
        this.award(25, bat, BAT_COLOURS.b);
        game.sound("shoot");
        game.shake(4);
      } else if (hits(bat, player) && game.time >= player.safeUntil) {
        bat.isGone = true;
        this.hurt();
      }
    }
    this.bats = this.bats.filter((bat) => !bat.isGone && distance(bat, { x: W / 2, y: H / 2 }) < W);
  },

  award(points, { x, y }, fill) {
    this.score += points * this.multiplier;
    this.popups.push({ x, y, text: `+${points * this.multiplier}`, at: game.time });
    game.burst(x, y, { fill });
  },

  hurt() {
    for (const { x, y } of this.chain.splice(0)) game.burst(x, y, { fill: GOLD, count: 4 });
    game.burst(this.player.x, this.player.y, { fill: ROSE, count: 30, speed: 280 });
    this.lives -= 1;
    this.player.safeUntil = game.time + 1.5;
    game.sound("hit");
    game.shake(12);
  },

  draw(pen) {
    const { player } = this;
    const dawn = game.time / NIGHT_SECONDS;
    drawNight(pen, dawn);
    for (const { x, y, phase } of this.sparks) {
      pen.circle(x, y, 15 + 3 * Math.sin(game.time * 5 + phase), { fill: GOLD, alpha: 0.16 });
      pen.rect(x, y, 11, 11, { fill: GOLD, glow: 20, round: 2, angle: game.time * 2 + phase });
    }
    this.chain.forEach(({ x, y }, n) => pen.circle(x, y, 4 + Math.sin(game.time * 8 - n), { fill: GOLD, alpha: 0.85 }));
    for (const { x, y, phase } of this.bats) {
      pen.sprite(BAT_FRAMES[Math.floor(game.time * 8 + phase) % 2], x, y, { scale: 4 });
    }
    const isBlinking = game.time < player.safeUntil && Math.sin(game.time * 18) > 0;
    const canDash = game.time - player.dashedAt >= DASH.rest;
    drawFirefly(pen, player.x, player.y, isBlinking ? ROSE : canDash ? MINT : PALE);
    for (const { x, y, text, at } of this.popups) {
      pen.text(text, x, y - 20 - (game.time - at) * 40, { size: 18, alpha: 1.6 - (game.time - at) * 2 });
    }

    pen.text(this.score, 24, 32, { size: 32, align: "left" });
    if (this.multiplier > 1) pen.text(`chain ×${this.multiplier}`, 24, 60, { size: 16, align: "left", fill: GOLD });
    pen.line(W / 2 - 120, 30, W / 2 + 120, 30, { line: 6, alpha: 0.2 });
    pen.line(W / 2 - 120, 30, W / 2 - 120 + 240 * dawn, 30, { line: 6, stroke: GOLD });
    for (let n = 0; n < 3; n++) pen.sprite(HEART, W - 34 - n * 32, 30, { scale: 3.5, alpha: n < this.lives ? 1 : 0.2 });
  },
});

game.scene("over", {
  enter({ score, survived }) {
    Object.assign(this, { score, survived, best: game.best(score) });
    game.sound(survived ? "win" : "lose");
  },
  update() {
    if (game.time > 0.6 && input.pressed("action")) game.go("play"); // Not at once: a last dash would restart it.
  },
  draw(pen) {
    drawNight(pen, this.survived ? 1 : 0);
    pen.text(this.survived ? "You saw the dawn" : "The bats got you", W / 2, 130, { size: 44, weight: 900 });
    pen.text(this.score, W / 2, 210, { size: 80, weight: 900, fill: GOLD, glow: 24 });
    pen.text(`Best ${this.best}`, W / 2, 270, { size: 20, weight: 500 });
    pen.text("Press Space or tap to fly again", W / 2, 325, { fill: MINT, alpha: game.time * 2 - 1 });
  },
});

game.go("title");
