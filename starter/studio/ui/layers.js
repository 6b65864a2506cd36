// Arranges a directed graph in layers. It knows nothing of pixels.

/** Each node comes after all that lead to it. An edge that would close a cycle does not count. */
function depthsOf(ids, edges) {
  const targets = Map.groupBy(edges, ([from]) => from);
  const [seen, order] = [new Set(), []];
  function visit(id) {
    if (seen.has(id)) return;
    seen.add(id);
    targets.get(id)?.forEach(([, to]) => visit(to));
    order.unshift(id);
  }
  ids.forEach(visit);
  const [depths, placed] = [new Map(ids.map((id) => [id, 0])), new Set()];
  for (const id of order) {
    placed.add(id);
    for (const [, to] of targets.get(id) ?? []) {
      if (!placed.has(to)) depths.set(to, Math.max(depths.get(to), depths.get(id) + 1));
    }
  }
  return depths;
}

/** Put each slot near the middle of its neighbours, going down the layers, up, and down again. */
function untangle(layers) {
  const number = (layer) => layer.forEach((slot, n) => (slot.place = (n + 0.5) / layer.length));
  const middle = (slots) => slots.reduce((sum, slot) => sum + slot.place, 0) / slots.length;
  layers.forEach(number);
  for (const side of ["above", "below", "above"]) {
    for (const layer of side === "above" ? layers : layers.toReversed()) {
      for (const slot of layer) if (slot[side].length) slot.place = middle(slot[side]);
      number(layer.sort((a, b) => a.place - b.place));
    }
  }
}

/**
 * Gives `layers` of slots, and for each edge the `route` of slots that it passes. A slot holds a node's `id`, or is a
 * lane that keeps an edge clear of the nodes in a layer which it crosses.
 */
export function arrange(ids, edges) {
  const layers = [];
  function add(depth, id) {
    const slot = { id, depth, isLane: id === undefined, above: [], below: [] };
    (layers[depth] ??= []).push(slot);
    return slot;
  }
  const slots = new Map([...depthsOf(ids, edges)].map(([id, depth]) => [id, add(depth, id)]));
  const routes = edges.map((edge) => {
    const [first, last] = edge.map((id) => slots.get(id)).sort((a, b) => a.depth - b.depth);
    const lanes = Array.from({ length: last.depth - first.depth - 1 }, (_, n) => add(first.depth + n + 1));
    const route = [first, ...lanes, last];
    route.slice(1).forEach((slot, n) => {
      slot.above.push(route[n]);
      route[n].below.push(slot);
    });
    return first.id === edge[0] ? route : route.reverse();
  });
  untangle(layers);
  return { layers, routes };
}
