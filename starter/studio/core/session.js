import { ApiError, connection, get, request, send, token } from "./api.js";

/** Who is signed in: name, readOnly, projects, version, defaultModel. */
export const me = {};

/** Teams belong to all projects, so a token that is scoped to some cannot change them. */
export const mayEditTeams = () => !me.readOnly && !me.projects;

export const hasCode = () => location.hash.startsWith("#code=");

/** Sign in with the address's one-time code or with the stored token. Fails with status 401 if neither works. */
export async function enter() {
  if (hasCode()) {
    const code = location.hash.slice("#code=".length);
    history.replaceState(null, "", location.pathname);
    try {
      token.set((await send("POST", "/sign-in", { bearer: code })).token);
    } catch (error) {
      if (error.status !== 401) throw error;
      if (!token.get()) throw new ApiError(401, "That link has expired or was used before.");
    }
  }
  if (!token.get()) throw new ApiError(401, "");
  try {
    Object.assign(me, await get("/me"));
  } catch (error) {
    if (error.status !== 401) throw error;
    token.forget();
    throw new ApiError(401, "You have been signed out.");
  }
  connection.addEventListener("refused", () => location.reload(), { once: true });
}

export async function signOut() {
  await request("DELETE", "/sign-in").catch(() => {}); // This browser forgets the token either way.
  token.forget();
  location.reload();
}
