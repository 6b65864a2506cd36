// A directed graph: buttons over a drawing of the edges. It runs downwards, or to the right where only that fits.

import { fill, h, svg } from "../core/dom.js";
import { arrange } from "./layers.js";

const [HEIGHT, NARROWEST, ROOMY, WIDEST] = [58, 96, 132, 230];
const [LAYER_GAP, GAP, LANE, MARGIN] = [34, 12, 10, 16];

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** Gives each slot its middle: `along` the flow, and `across` it. */
function measure(layers, room) {
  const breadthOf = (layer, size) => sum(layer.map((slot) => (slot.isLane ? LANE : size) + GAP)) - GAP;
  const share = (layer) => (room - breadthOf(layer, 0)) / layer.filter((slot) => !slot.isLane).length;
  const [ifDown, ifRight] = [Math.min(...layers.map(share)), (room + LAYER_GAP) / layers.length - LAYER_GAP];
  const isDown = ifDown >= ROOMY || ifRight < ROOMY;
  const width = Math.floor(Math.max(NARROWEST, Math.min(WIDEST, isDown ? ifDown : ifRight)));
  const [depth, size] = isDown ? [HEIGHT, width] : [width, HEIGHT];
  const breadth = Math.max(0, ...layers.map((layer) => breadthOf(layer, size))) + 2 * MARGIN;
  for (const layer of layers) {
    let edge = (breadth - breadthOf(layer, size)) / 2;
    for (const slot of layer) {
      const own = slot.isLane ? LANE : size;
      Object.assign(slot, { along: MARGIN + slot.depth * (depth + LAYER_GAP) + depth / 2, across: edge + own / 2 });
      edge += own + GAP;
    }
  }
  const xy = (along, across) => (isDown ? [across, along] : [along, across]);
  return { width, depth, xy, extent: xy(layers.length * (depth + LAYER_GAP) - LAYER_GAP + 2 * MARGIN, breadth) };
}

function arrow(route, { depth, xy }) {
  const way = Math.sign(route[1].along - route[0].along);
  const offset = (slot) => (way > 0 ? 0 : slot.isLane ? 3 : 16); // An edge back does not hide the one forth.
  const at = (slot, forwards, aside = 0) =>
    xy(slot.along + way * forwards, slot.across + offset(slot) + aside).join(" ");
  const [side, bend] = [depth / 2, (depth + LAYER_GAP) / 2];
  const legs = route.slice(1).map((to, n) => {
    return `L${at(route[n], side)}C${at(route[n], bend)} ${at(to, -bend - 6)} ${at(to, -side - 6)}`;
  });
  const [last, tip] = [route.at(-1), -side - 1];
  const head = `L${at(last, tip)}M${at(last, tip - 4, -3.5)}L${at(last, tip)}L${at(last, tip - 4, 3.5)}`;
  return svg("path", { d: `M${at(route[0], side)}${legs.join("")}${head}` });
}

function box({ id, content, hint, tone, chosen, choose }, slot, { width, xy }) {
  const [x, y] = xy(slot.along, slot.across);
  const style = { left: `${x - width / 2}px`, top: `${y - HEIGHT / 2}px`, width: `${width}px`, height: `${HEIGHT}px` };
  const state = { "aria-pressed": Boolean(chosen), "aria-disabled": !choose, onclick: choose };
  return h("button.node", { type: "button", class: tone, title: hint, "data-key": id, style, ...state }, content);
}

/** `draw` takes nodes of `{ id, content, hint, tone, chosen, choose }` and edges of `[from, to]`. */
export function graph(label) {
  const canvas = h("div.canvas");
  const node = h("div.graph", { role: "group", "aria-label": label }, canvas);
  let shown = [[], []];
  let chosenId;

  function draw(nodes, edges) {
    shown = [nodes, edges];
    const byId = new Map(nodes.map((one) => [one.id, one]));
    const links = edges.filter(([from, to]) => from !== to && byId.has(from) && byId.has(to));
    const { layers, routes } = arrange([...byId.keys()], links);
    const scale = measure(layers, node.clientWidth - 2 * MARGIN);
    const [width, height] = scale.extent.map((length) => Math.max(0, length));
    const arrows = routes.map((route) => arrow(route, scale));
    const boxes = layers.flat().map((slot) => !slot.isLane && box(byId.get(slot.id), slot, scale));
    canvas.style.width = `${width}px`;
    fill(canvas, svg("svg.edges", { width, height, "aria-hidden": true }, arrows), boxes);
    if (chosenId !== (chosenId = nodes.find((one) => one.chosen)?.id)) centre();
  }

  /** Only the graph scrolls, not the page around it. */
  function centre() {
    const chosen = canvas.querySelector("[aria-pressed=true]");
    const [x, y] = chosen ? [chosen.offsetLeft + chosen.offsetWidth / 2, chosen.offsetTop] : [node.scrollWidth / 2, 0];
    if (chosen !== document.activeElement) node.scrollTo(x - node.clientWidth / 2, y - node.clientHeight / 2);
  }

  let drawnAt = 0;
  new ResizeObserver(() => {
    if (!node.offsetWidth || drawnAt === (drawnAt = node.offsetWidth)) return;
    requestAnimationFrame(() => {
      draw(...shown);
      centre();
    });
  }).observe(node);
  return { node, draw };
}
