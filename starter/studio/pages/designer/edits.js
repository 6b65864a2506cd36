// Changes to a team that touch more than one field.

const leadOf = (team) => team.nodes.find((node) => node.is_supervisor) ?? team.nodes[0];

const chain = (nodes) => nodes.slice(1).map((node, n) => ({ from: nodes[n].id, to: node.id }));

function star(team) {
  const lead = leadOf(team);
  return team.nodes.filter((node) => node !== lead).map((node) => ({ from: lead.id, to: node.id }));
}

/** How work moves. Only a hierarchical team reads its edges. */
export function flowOf(team) {
  if (team.topology === "hierarchical" && team.edges.length) return team.edges;
  return team.topology === "sequential" ? chain(team.nodes) : team.nodes.length ? star(team) : [];
}

/** A recipe would put back the topology and the edges that it stands for. */
export function setEdges(team, edges) {
  Object.assign(team, { edges, recipe: null });
}

export function setTopology(team, topology) {
  team.topology = topology;
  setEdges(team, topology === "hierarchical" && team.nodes.length ? star(team) : []);
}

function dropEdgesThatOrder(team) {
  if (team.topology === "sequential") setEdges(team, []);
}

export function addAgent(team, role) {
  const stem = role?.id ?? "agent";
  let id = stem;
  for (let n = 2; team.nodes.some((node) => node.id === id); n++) id = `${stem}-${n}`;
  if (team.topology === "hierarchical" && team.edges.length) team.edges.push({ from: leadOf(team).id, to: id });
  const fromRole = role && {
    role_id: role.id,
    name: role.name,
    role: role.role,
    description: role.description,
    system_prompt: role.systemPrompt,
  };
  team.nodes.push({ id, ...fromRole, tools: [...(role?.tools ?? [])] });
  if (team.topology === "single" && team.nodes.length > 1) setTopology(team, "sequential");
}

export function removeAgent(team, index) {
  const [{ id }] = team.nodes.splice(index, 1);
  team.edges = team.edges.filter((edge) => edge.from !== id && edge.to !== id);
}

export function moveAgent(team, index, to) {
  team.nodes.splice(to, 0, ...team.nodes.splice(index, 1));
  dropEdgesThatOrder(team);
}

/** Point all that named an agent at its new id. */
export function followRename(team, before, after) {
  const renamed = (id) => (id === before ? after : id);
  team.edges = team.edges.map((edge) => ({ ...edge, from: renamed(edge.from), to: renamed(edge.to) }));
  for (const step of team.plan_steps ?? []) step.agent_id = renamed(step.agent_id);
}
